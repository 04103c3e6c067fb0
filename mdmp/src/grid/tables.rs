//! What the attribute may ask of layouts and halos, to find the cells that a loop touches.

use std::sync::Arc;

use mdmp_rt::Element;
use mdmp_rt::extend::{Ask, Bounds, Reach, Sample, Silent, Span, Table, cell_free};

use super::{Halo, Indexer, Layout};

cell_free!([const D: usize] Indexer<D>, [const D: usize] Layout<D>, [T] Halo<T>);

impl<const D: usize> Silent for Layout<D> {}

impl<const D: usize> Table for Indexer<D> {
    fn ask(&self, ask: Ask, _: &[Span]) -> Option<Bounds> {
        match ask {
            Ask::Origin => Bounds::index(self.origin()),
            Ask::Stride(axis) => Bounds::index(*self.strides.get(usize::from(axis))?),
            _ => None,
        }
    }

    fn sample(&self, sample: &mut Sample) {
        self.origin().sample(sample);
        self.strides.iter().for_each(|it| it.sample(sample));
    }
}

impl<const D: usize> Table for Layout<D> {
    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        let owned = |axis: u8| self.owned().get(usize::from(axis)).cloned();
        match ask {
            Ask::Start(axis) => owned(axis)?.start.ask(Ask::Value, at),
            Ask::End(axis) => owned(axis)?.end.ask(Ask::Value, at),
            Ask::Length => Bounds::index(self.len()),
            _ => self.indexer().ask(ask, at),
        }
    }

    fn sample(&self, sample: &mut Sample) {
        self.indexer().sample(sample);
        self.owned().iter().for_each(|it| it.sample(sample));
    }
}

impl<T: Element> Table for Halo<T> {
    fn plans(&self, plans: &mut Vec<Arc<Reach>>) {
        plans.push(self.__exchange().reach());
    }
}
