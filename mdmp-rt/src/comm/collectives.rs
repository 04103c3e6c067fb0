//! The way to a communicator's collectives, and those that the runtime makes for itself to set things up.

use mdmp_engine::collective::{Collectives, Cuts, Operation, Reduction, Spec};
use mdmp_engine::{Label, Operands, RawRequest};

use super::Comm;
use crate::buffer::Output;
use crate::element::{Element, Values, datatype, unit};
use crate::op::{Builtin, Operator, on_copy};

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
        self.start(|batch| self.collectives().start(batch, spec, operands, label))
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
        let whole = Cuts::Even(size_of_val(values));
        let operation = Operation::Reduction(Reduction::All, whole, op.op());
        self.run(operation, values, Some(op), label);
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
        op: Option<Builtin<T>>,
        label: Label,
    ) {
        let spec = Spec::new(operation, datatype::<T>(), true);
        let batch = self.engine().batch();
        let operands = on_copy(&batch, values, op);
        let request = (self.collectives()).start_internal(&batch, &spec, operands, label);
        drop(batch);
        let (count, output) = (values.len(), Output::slice(values));
        self.engine().wait(request, |_, bytes| {
            output.fill(Values::received(bytes, count))
        });
    }
}
