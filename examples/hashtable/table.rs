//! A hash table of counters, spread over all ranks. Any rank adds to any key with no lock and with
//! no help from the others.
//!
//! The buckets are one collective array. Each holds the head of a chain, whose nodes live on the
//! ranks that inserted them.

use std::mem::offset_of;

use mdmp::heap::{Handle, Heap, Symmetric};
use mdmp::prelude::*;

#[derive(Clone, Copy, Default, mdmp::Element)]
pub struct Node {
    pub key: u64,
    /// The only field that changes once the node is in a chain.
    pub count: u64,
    next: Handle<Node>,
}

pub struct Table {
    heap: Heap,
    heads: Symmetric<usize>,
    buckets: usize,
    ranks: usize,
}

impl Table {
    /// Collective. This rank can insert up to `capacity` keys.
    pub fn new(comm: &Comm, buckets: usize, capacity: usize) -> mdmp::Result<Self> {
        let (rank, ranks) = (comm.rank(), comm.size());
        let heads = buckets.div_ceil(ranks).saturating_mul(size_of::<usize>());
        let nodes = capacity.saturating_add(1).saturating_mul(size_of::<Node>());
        let heap = Heap::new(comm, heads.saturating_add(nodes))?;
        // Buckets are dealt out in turn, so the first ranks may get one more.
        let heads = heap.alloc(buckets / ranks + usize::from(rank < buckets % ranks))?;
        Ok(Self {
            heap,
            heads,
            buckets,
            ranks,
        })
    }

    /// Adds to a key's count, inserting the key if no rank has yet.
    pub fn add(&self, key: u64, count: u64) -> mdmp::Result<()> {
        let (heap, bucket) = (&self.heap, self.bucket(key));
        let mut head = heap.load(bucket);
        loop {
            let next = self.unpack(head);
            if let Some((found, _)) = self.chain(next).find(|(_, node)| node.key == key) {
                let host = found.rank().expect("a node is on one rank");
                let field = heap.handle_at(host, found.offset() + offset_of!(Node, count), 1);
                heap.fetch_add(field, count);
                return Ok(());
            }
            let node = heap.alloc_local::<Node>(1)?.handle();
            put!(heap, &Node { key, count, next }, to = node);
            // The node must be whole before another rank can find it.
            heap.quiet();
            match heap.compare_exchange(bucket, head, self.pack(node)) {
                Ok(_) => return Ok(()),
                // Another rank came first, perhaps with this very key.
                Err(newer) => head = newer,
            }
            heap.free_local(node);
        }
    }

    /// Returns once every rank has finished adding. Collective.
    pub fn settle(&self) {
        self.heap.barrier();
    }

    /// A key's count, once the table has settled.
    pub fn count(&self, key: u64) -> Option<u64> {
        let head = self.unpack(self.heap.load(self.bucket(key)));
        let found = self.chain(head).find(|(_, node)| node.key == key);
        found.map(|(_, node)| node.count)
    }

    /// The nodes of this rank's buckets, wherever they live.
    pub fn own_nodes(&self) -> Vec<Node> {
        let mut heads = vec![0; self.heads.own().len()];
        get!(self.heap, &mut heads, from = self.heads.own());
        let chains = heads.iter().flat_map(|&head| self.chain(self.unpack(head)));
        chains.map(|(_, node)| node).collect()
    }

    fn chain(&self, mut link: Handle<Node>) -> impl Iterator<Item = (Handle<Node>, Node)> {
        std::iter::from_fn(move || {
            if link.is_null() {
                return None;
            }
            let mut node = Node::default();
            get!(self.heap, &mut node, from = link);
            Some((std::mem::replace(&mut link, node.next), node))
        })
    }

    fn bucket(&self, key: u64) -> Handle<usize> {
        let bucket = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % self.buckets;
        self.heads.on(bucket % self.ranks).at(bucket / self.ranks)
    }

    /// A handle is too long to swap atomically, so a head is its rank and offset in one word. Zero
    /// is an empty chain.
    fn pack(&self, node: Handle<Node>) -> usize {
        node.offset() * self.ranks + node.rank().expect("a node is on one rank") + 1
    }

    fn unpack(&self, head: usize) -> Handle<Node> {
        match head.checked_sub(1) {
            Some(word) => self.heap.handle_at(word % self.ranks, word / self.ranks, 1),
            None => Handle::NULL,
        }
    }
}
