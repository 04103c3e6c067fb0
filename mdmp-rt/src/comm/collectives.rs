//! The way to a communicator's collectives, and those that the runtime makes for itself to set things up.

use mdmp_engine::collective::{Collectives, Cuts, Op, Operation, Reduction, Spec};
use mdmp_engine::memory::{Byte, Combiner, bytes_of};
use mdmp_engine::{Label, Operands, RawRequest};

use super::Comm;
use crate::buffer::Output;
use crate::element::{Element, Values, datatype, unit};
use crate::op::Operator;

impl Comm {
    #[inline]
    pub(crate) fn collectives(&self) -> &Collectives {
        &self.0.collectives
    }

    /// Starts a directive, and leaves its batch open.
    pub(crate) fn start_collective(
        &self,
        spec: &Spec,
        operands: Operands,
        label: Label,
    ) -> RawRequest {
        let batch = self.engine().batch();
        let request = self.collectives().start(&batch, spec, operands, label);
        batch.leave_open();
        request
    }

    /// Operands that are copies of these. The output is one too, since a collective may leave a part of it as it is.
    pub(crate) fn copies(&self, input: &[Byte], output: &[Byte]) -> Operands {
        let batch = self.engine().batch();
        let operands = batch.own(batch.copy_of(input), batch.copy_of(output));
        batch.leave_open();
        operands
    }

    /// Every rank's value.
    pub(crate) fn allgather<T: Element>(&self, value: T, label: Label) -> Vec<T> {
        let mut all = vec![value; self.size()];
        let operation = Operation::Allgather(Cuts::Even(unit::<T>()));
        self.run(operation, &mut all, None, label);
        all
    }

    /// Reduces in place, by one of mdmp's own operators.
    pub(crate) fn allreduce<T: Element, O: Operator<T>>(
        &self,
        values: &mut [T],
        _: O,
        label: Label,
    ) {
        let op = O::BUILTIN.expect("the operator is built in");
        let (name, grain) = (Some(op.name), size_of::<T::Scalar>());
        let whole = Cuts::Even(size_of_val(values));
        let operation = Operation::Reduction(Reduction::All, whole, Op { name, grain });
        self.run(operation, values, Some(op.combiner), label);
    }

    /// The root's text.
    pub(super) fn broadcast(&self, text: &str, root: usize, label: Label) -> String {
        let (mut len, mut bytes) = ([text.len()], text.as_bytes().to_vec());
        let bcast = |len| Operation::Bcast { root, len };
        self.run(bcast(size_of::<usize>()), &mut len, None, label);
        bytes.resize(len[0], 0);
        self.run(bcast(len[0]), &mut bytes, None, label);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn run<T: Element>(
        &self,
        operation: Operation,
        values: &mut [T],
        op: Option<Combiner>,
        label: Label,
    ) {
        let spec = Spec::new(operation, datatype::<T>(), true);
        let operands = self.copies(&[], bytes_of(values)).combined_by(op);
        let request =
            (self.collectives()).start_internal(&self.engine().batch(), &spec, operands, label);
        let (count, output) = (values.len(), Output::slice(values));
        self.engine().wait(request, |_, bytes| {
            output.fill(Values::received(bytes, count))
        });
    }
}
