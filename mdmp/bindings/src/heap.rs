//! Symmetric memory.

use std::ffi::c_int;

use mdmp::__private::{get, input, output, put};
use mdmp::Element;
use mdmp::heap::{Handle, Heap, Signal, Until};
use mdmp_rt::extend::{load, store};
use rustc_hash::FxHashMap;

use crate::buffer::{Buffer, Type, typed};
use crate::call::{Outcome, Site, natural, refuse};
use crate::comm::comm_of;
use crate::handles::{Held, Id, held};

/// Frees a collective array.
type Free = Box<dyn FnOnce(&Heap)>;

pub struct OpenHeap {
    heap: Heap,
    /// By the bits of their handles.
    arrays: FxHashMap<[u8; 32], Free>,
}

held!(6: OpenHeap);

/// `mdmp_handle`. Any bits will do, since the heap checks them at each use.
#[repr(C, align(8))]
#[derive(Clone, Copy, Default)]
struct AnyHandle {
    bits: [u8; 32],
    of: Type,
}

impl AnyHandle {
    #[inline(always)]
    fn new<T: Element>(handle: Handle<T>, of: Type) -> Self {
        let mut bits = [0; 32];
        store(&[handle], &mut bits[..size_of::<Handle<T>>()]);
        Self { bits, of }
    }

    #[inline(always)]
    fn typed<T: Element>(self) -> Handle<T> {
        let mut handle = [Handle::NULL];
        assert!(load(&self.bits[..size_of::<Handle<T>>()], &mut handle));
        handle[0]
    }

    #[inline(always)]
    fn of(self) -> Outcome<Type> {
        if self.of == Type::default() {
            refuse("is given a null handle.")
        } else {
            Ok(self.of)
        }
    }
}

#[inline(always)]
fn on_heap<R>(
    name: &'static str,
    heap: Id,
    site: Site,
    work: impl FnOnce(&Heap) -> Outcome<R>,
) -> R {
    site.run(name, || OpenHeap::with(heap, |it| work(&it.heap)))
}

/// The one value of a buffer.
#[inline(always)]
fn one<T: Element>(buffer: Buffer, of: Type) -> Outcome<&'static mut T> {
    match buffer.expect(of)?.write()? {
        [value] => Ok(value),
        values => refuse(format_args!(
            "needs one value, but is given {}.",
            values.len()
        )),
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_heap_new_at(comm: Id, bytes: usize, heap: Option<&mut Id>, site: Site) -> c_int {
    site.construct("mdmp_heap_new", heap, || {
        Ok(OpenHeap {
            heap: Heap::new(&comm_of(comm)?, bytes)?,
            arrays: FxHashMap::default(),
        }
        .keep())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_heap_alloc_at(
    heap: Id,
    of: Type,
    count: usize,
    is_local: bool,
    array: Option<&mut AnyHandle>,
    site: Site,
) -> c_int {
    site.construct("mdmp_heap_alloc", array, || {
        OpenHeap::with(heap, |it| {
            typed!(of, T => {
                if is_local {
                    return Ok(AnyHandle::new(it.heap.alloc_local::<T>(count)?.handle(), of));
                }
                let array = it.heap.alloc::<T>(count)?;
                let handle = AnyHandle::new(array.handle(), of);
                it.arrays.insert(handle.bits, Box::new(move |heap| heap.free(array)));
                Ok(handle)
            })
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_heap_release_at(heap: Id, array: AnyHandle, site: Site) {
    site.run("mdmp_heap_release", || {
        OpenHeap::with(heap, |it| typed!(array.of()?, T => {
            match (it.arrays.remove(&array.bits), array.typed::<T>()) {
                (Some(free), _) => free(&it.heap),
                (None, local) if local.rank().is_some() => it.heap.free_local(local),
                _ => return refuse("is given an array that has been released already, or is another heap's."),
            }
            Ok(())
        }))
    });
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_on_at(array: AnyHandle, rank: c_int, site: Site) -> AnyHandle {
    site.run("mdmp_on", || typed!(array.of()?, T => Ok(AnyHandle::new(array.typed::<T>().on(natural(rank, "a rank")?), array.of))))
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_slice_at(array: AnyHandle, start: usize, count: usize, site: Site) -> AnyHandle {
    let range = start..start.saturating_add(count);
    site.run(
        "mdmp_slice",
        || typed!(array.of()?, T => Ok(AnyHandle::new(array.typed::<T>().slice(range), array.of))),
    )
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_put_at(heap: Id, values: Buffer, to: AnyHandle, site: Site) {
    on_heap(
        "mdmp_put",
        heap,
        site,
        |heap| typed!(to.of()?, T => values.expect(to.of)?.read::<T>().map(|it| put(heap, to.typed::<T>()).run(input(it)))),
    );
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_get_at(heap: Id, values: Buffer, from: AnyHandle, site: Site) {
    on_heap(
        "mdmp_get",
        heap,
        site,
        |heap| typed!(from.of()?, T => values.expect(from.of)?.write::<T>().map(|it| get(heap, from.typed::<T>()).run(output(it)))),
    );
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_put_signal_at(
    heap: Id,
    values: Buffer,
    to: AnyHandle,
    flag: AnyHandle,
    increment: i64,
    site: Site,
) {
    on_heap("mdmp_put_signal", heap, site, |heap| {
        typed!(to.of()?, T => {
            let values = values.expect(to.of)?.read::<T>()?;
            typed!(words flag.of()?, W => {
                heap.put_signal(values, to.typed::<T>(), flag.typed::<W>(), Signal::Add(increment as W));
                Ok(())
            })
        })
    });
}

/// `action` is an `mdmp_action`.
#[unsafe(no_mangle)]
extern "C" fn mdmp_atomic_at(
    heap: Id,
    action: c_int,
    word: AnyHandle,
    value: Buffer,
    expected: Buffer,
    site: Site,
) {
    on_heap("mdmp_atomic", heap, site, |heap| {
        typed!(atomics word.of()?, W => {
            let expected = if action == 4 { *one::<W>(expected, word.of)? } else { W::default() };
            let (value, word) = (one::<W>(value, word.of)?, word.typed::<W>());
            match action {
                0 => *value = heap.load(word),
                1 => heap.store(word, *value),
                2 => *value = heap.swap(word, *value),
                3 => *value = heap.fetch_add(word, *value),
                4 => *value = heap.compare_exchange(word, expected, *value).unwrap_or_else(|found| found),
                other => return refuse(format_args!("is given {other}, which is no atomic operation.")),
            }
            Ok(())
        })
    });
}

/// `test` is an `mdmp_until`.
#[unsafe(no_mangle)]
extern "C" fn mdmp_wait_until_at(heap: Id, word: AnyHandle, test: c_int, value: i64, site: Site) {
    on_heap("mdmp_wait_until", heap, site, |heap| {
        typed!(words word.of()?, W => {
            let tests: [fn(W) -> Until<W>; 4] = [Until::Equal, Until::NotEqual, Until::AtLeast, Until::AtMost];
            let (Some(until), Some(value)) = (tests.get(test as usize), W::try_from(i128::from(value)).ok()) else {
                return refuse("is given an unknown test, or a value that its word cannot hold.");
            };
            heap.wait_until(word.typed::<W>(), until(value));
            Ok(())
        })
    });
}

macro_rules! orderings {
    ($($function:ident: $name:literal $method:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function(heap: Id, site: Site) {
            on_heap($name, heap, site, |heap| {
                heap.$method();
                Ok(())
            });
        }
    )*};
}
orderings! {
    mdmp_fence_at: "mdmp_fence" fence;
    mdmp_quiet_at: "mdmp_quiet" quiet;
    mdmp_heap_barrier_at: "mdmp_heap_barrier" barrier;
}
