//! Fields as one of VTK's image files, which is XML with the raw cells appended.

use std::any::type_name;
use std::fmt::{self, Write};
use std::path::Path;

use mdmp_rt::extend::{Channel, Label};
use mdmp_rt::{Buffer, Element, Result};
use npyz::{DType, TypeChar};

use super::dtype::Codec;
use super::file::{Handle, replace};
use crate::grid::Layout;
use crate::grid::pieces::Order;

/// The fields of one time step, to be written for ParaView. [`Layout::vtk`] begins it.
#[must_use = "nothing is written until `write`"]
pub struct Vtk<'a, const D: usize> {
    layout: &'a Layout<D>,
    origin: [f64; D],
    spacing: [f64; D],
    time: Option<f64>,
    fields: Result<Vec<Field<'a>>, String>,
}

/// Writes a field's cells from an offset on. Collective.
type WriteCells<'a> = Box<dyn FnOnce(&Channel, &mut Handle, u64) -> Result<()> + 'a>;

struct Field<'a> {
    name: String,
    /// As VTK calls its numbers.
    number: String,
    components: u64,
    bytes: u64,
    write: WriteCells<'a>,
}

impl<const D: usize> Layout<D> {
    /// Begins a file for ParaView. The grid's axes are x, y and z, and each cell is a point.
    ///
    /// ```no_run
    /// # mdmp::try_run(|comm| -> mdmp::Result<()> {
    /// # let grid = mdmp::grid::Layout::builder(comm, [8; 3]).build()?;
    /// # let (pressure, velocity, step) = (vec![0.0; grid.len()], vec![[0.0; 3]; grid.len()], 10);
    /// grid.vtk()
    ///     .time(0.25)
    ///     .field("pressure", &pressure)
    ///     .field("velocity", &velocity)
    ///     .write(format!("flow_{step:06}.vti"))?;
    /// # Ok(()) });
    /// ```
    pub fn vtk(&self) -> Vtk<'_, D> {
        const { assert!(D <= 3, "ParaView shows up to 3 axes") };
        Vtk {
            layout: self,
            origin: [0.0; D],
            spacing: [1.0; D],
            time: None,
            fields: Ok(Vec::new()),
        }
    }
}

/// VTK's name for the numbers of an element, and how many it has.
fn numbers<T: Element>(codec: &Codec) -> Result<(String, u64), String> {
    let refusal = || {
        format!(
            "ParaView takes numbers and arrays of them, not {}.",
            type_name::<T>()
        )
    };
    let DType::Plain(number) = &codec.dtype else {
        return Err(refusal());
    };
    let (kind, size) = match (number.type_char(), number.size_field()) {
        (TypeChar::Bool | TypeChar::Uint, size) => ("UInt", size),
        (TypeChar::Int, size) => ("Int", size),
        (TypeChar::Float, size) => ("Float", size),
        (TypeChar::Complex, size) => ("Float", size / 2),
        _ => return Err(refusal()),
    };
    Ok((format!("{kind}{}", 8 * size), codec.size() / size))
}

impl<'a, const D: usize> Vtk<'a, D> {
    /// Where the first cell lies. The default is 0.
    pub fn origin(self, origin: [f64; D]) -> Self {
        Self { origin, ..self }
    }

    /// The distance between cells along each axis. The default is 1.
    pub fn spacing(self, spacing: [f64; D]) -> Self {
        Self { spacing, ..self }
    }

    /// The time that ParaView shows for this step. It opens files whose names differ in a number as one series.
    pub fn time(self, time: f64) -> Self {
        Self {
            time: Some(time),
            ..self
        }
    }

    /// Adds a field of numbers. Arrays of them are vectors, and a complex number has two components.
    pub fn field<M, B: Buffer<M> + ?Sized>(self, name: &str, field: &'a B) -> Self {
        let layout = self.layout;
        let add = |mut fields: Vec<Field<'a>>| {
            if name.is_empty()
                || name.contains(char::is_control)
                || fields.iter().any(|it| it.name == name)
            {
                return Err(format!(
                    "the name {name:?} is empty, has a control character, or is given twice."
                ));
            }
            let (cells, mut codec) = (
                layout.cells(field)?,
                Codec::native::<B::Elem>().map_err(|it| it + ".")?,
            );
            let ((number, components), size) = (numbers::<B::Elem>(&codec)?, codec.size());
            let write = move |channel: &Channel, file: &mut Handle, start: u64| {
                let pieces = layout.pieces::<B::Elem>(channel, Order::Fortran);
                pieces.collect(&cells, |first, piece| {
                    file.write_at(start + first * size, codec.encode(piece))
                })
            };
            let bytes = layout
                .shape()
                .iter()
                .fold(size, |bytes, &len| bytes * len as u64);
            fields.push(Field {
                name: name.to_owned(),
                number,
                components,
                bytes,
                write: Box::new(write),
            });
            Ok(fields)
        };
        Self {
            fields: self.fields.and_then(add),
            ..self
        }
    }

    /// The XML, up to the first byte of the cells.
    fn head(&self, fields: &[Field<'_>]) -> String {
        let list = |values: [f64; D], absent| {
            [0, 1, 2]
                .map(|axis| format!("{:?}", values.get(axis).unwrap_or(&absent)))
                .join(" ")
        };
        let (origin, spacing, shape) = (
            list(self.origin, 0.0),
            list(self.spacing, 1.0),
            self.layout.shape(),
        );
        let extent = [0, 1, 2]
            .map(|axis| format!("0 {}", shape.get(axis).map_or(0, |&len| len as i64 - 1)))
            .join(" ");
        let order = if cfg!(target_endian = "little") {
            "LittleEndian"
        } else {
            "BigEndian"
        };
        let time = self.time.map_or(String::new(), |time| {
            format!("<FieldData><DataArray type=\"Float64\" Name=\"TimeValue\" NumberOfTuples=\"1\" format=\"ascii\">{time:?}</DataArray></FieldData>\n")
        });
        let (mut arrays, mut offset) = (String::new(), 0);
        for Field {
            name,
            number,
            components,
            bytes,
            ..
        } in fields
        {
            let name = (name.replace('&', "&amp;").replace('<', "&lt;"))
                .replace('>', "&gt;")
                .replace('"', "&quot;");
            let _ = writeln!(
                arrays,
                "<DataArray type=\"{number}\" Name=\"{name}\" NumberOfComponents=\"{components}\" format=\"appended\" offset=\"{offset}\"/>"
            );
            offset += 8 + bytes;
        }
        format!(
            "<?xml version=\"1.0\"?>\n\
             <VTKFile type=\"ImageData\" version=\"1.0\" byte_order=\"{order}\" header_type=\"UInt64\">\n\
             <ImageData WholeExtent=\"{extent}\" Origin=\"{origin}\" Spacing=\"{spacing}\">\n\
             {time}<Piece Extent=\"{extent}\"><PointData>\n{arrays}</PointData></Piece>\n\
             </ImageData>\n<AppendedData encoding=\"raw\">\n_"
        )
    }

    /// Writes the file, whose name should end in `.vti`. Collective.
    ///
    /// # Errors
    /// The same on every rank, if a field does not fit the layout or has no numbers, or the file cannot be written.
    #[track_caller]
    pub fn write(mut self, path: impl AsRef<Path>) -> Result<()> {
        let (channel, mut facts) = self.layout.converse::<()>(Label::here("Vtk::write"));
        let mut numbers = self.origin.iter().chain(&self.spacing).chain(&self.time);
        let fields = match numbers.all(|it| it.is_finite()) {
            true => std::mem::replace(&mut self.fields, Ok(Vec::new())),
            false => Err("the origin, the spacing and the time must be finite.".to_owned()),
        };
        let fields = channel.agree_on(fields)?;
        let head = self.head(&fields);
        facts.add("fields, origin, spacing or time", &head);
        replace((&channel, facts), path.as_ref(), Ok(()), |(), file| {
            let put = |file: &mut Handle, at: u64, bytes: &[u8]| {
                let written = if channel.comm().rank() == 0 {
                    file.write_at(at, bytes)
                } else {
                    Ok(())
                };
                channel.agree_on(written).map(|()| at + bytes.len() as u64)
            };
            let mut end = put(file, 0, head.as_bytes())?;
            for field in fields {
                end = put(file, end, &field.bytes.to_ne_bytes())?;
                (field.write)(&channel, file, end)?;
                end += field.bytes;
            }
            put(file, end, b"\n</AppendedData>\n</VTKFile>\n").map(drop)
        })
    }
}

impl<const D: usize> fmt::Debug for Vtk<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vtk")
            .field("time", &self.time)
            .finish_non_exhaustive()
    }
}
