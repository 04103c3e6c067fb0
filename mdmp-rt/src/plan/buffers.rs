//! The buffers that a route takes, and the checks that a call's buffers are such.

use std::fmt;

use mdmp_engine::Label;

use super::route::{RawRoute, Route};
use crate::buffer::{Input, MadeOf, Output};

/// The length that a buffer must have.
#[derive(Clone, Copy)]
pub enum Required {
    /// This many elements.
    Exactly(usize),
    /// This many or more.
    AtLeast(usize),
}

/// What a buffer is to an exchange.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is read.
    Source,
    /// It is written.
    Destination,
    /// It is both.
    Joint,
    /// The source, or else a joint buffer.
    HoldsSource,
    /// The destination, or else a joint buffer.
    HoldsDestination,
}

impl Required {
    fn admits(self, len: usize) -> bool {
        match self {
            Self::Exactly(exact) => len == exact,
            Self::AtLeast(least) => len >= least,
        }
    }
}

impl fmt::Display for Required {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(len) => write!(f, "{len}"),
            Self::AtLeast(len) => write!(f, "at least {len}"),
        }
    }
}

impl RawRoute {
    /// Where the destination begins in a buffer that is also the source.
    pub(super) fn joint_offset(&self) -> usize {
        self.joint.map_or(0, |(_, offset)| offset)
    }

    /// Ends the job unless a buffer of `len` can play the role. Returns where in it a destination
    /// begins.
    #[inline]
    pub(super) fn admit(&self, role: Role, len: usize, label: Label) -> usize {
        let [source, destination] = self.required;
        let (name, own, joint) = match role {
            Role::Source => ("source", Some(source), None),
            Role::Destination => ("destination", Some(destination), None),
            Role::Joint => ("buffer", None, self.joint),
            Role::HoldsSource => ("source", Some(source), self.joint),
            Role::HoldsDestination => ("destination", Some(destination), self.joint),
        };
        match (own, joint) {
            (Some(own), _) if own.admits(len) => 0,
            (_, Some((joint, offset))) if joint.admits(len) => offset,
            _ => self.fail_length(name, len, [own, joint.map(|(joint, _)| joint)], label),
        }
    }

    #[cold]
    fn fail_length(&self, name: &str, len: usize, fit: [Option<Required>; 2], label: Label) -> ! {
        let allowed: Vec<_> = fit.iter().flatten().map(Required::to_string).collect();
        let needs = match &allowed[..] {
            [] => "cannot run in place".to_owned(),
            [one, other] if one == other => format!("needs {one}"),
            _ => format!("needs {}", allowed.join(" or ")),
        };
        self.refuse(label, format!("a {name} of {len} elements"), needs)
    }

    /// Ends the job, because a call has a buffer that its plan cannot take.
    #[cold]
    pub(super) fn refuse(&self, call: Label, has: impl fmt::Display, but: impl fmt::Display) -> ! {
        let plan = self.channel.label;
        self.channel.fail(format_args!(
            "{call} has {has},\n      but its plan, from {plan}, {but}."
        ))
    }

    /// The order to take an array's axes in, unless it is theirs. Ends the job if none fits.
    #[inline]
    pub(super) fn order_of(
        &self,
        role: Role,
        shape: &[usize],
        items: usize,
        label: Label,
    ) -> Option<Vec<usize>> {
        let is_destination = matches!(role, Role::Destination | Role::HoldsDestination);
        let both = self.axes.as_ref().filter(|_| shape.len() > 1)?;
        let axes = &both[usize::from(is_destination)];
        axes.order_for(shape, items).unwrap_or_else(|lens| {
            let has = format!("an array of shape {shape:?}");
            self.refuse(label, has, format_args!("needs {lens:?} on this rank"))
        })
    }
}

impl<T> Route<T> {
    /// A buffer to read, with its cells in the order of the plan. Ends the job unless it can play the role.
    #[inline]
    pub(super) fn reading<'a, E: MadeOf<T>>(
        &self,
        role: Role,
        input: Input<'a, E>,
        label: Label,
    ) -> Input<'a, E> {
        #[cfg(feature = "device")]
        self.admit_memory(input.device.as_ref(), label);
        let order = self.order_of(role, input.shape, E::COUNT, label);
        self.admit(role, input.item_count(), label);
        input.permuted(order)
    }

    /// The same for one to write.
    #[inline]
    pub fn writing<'a, E: MadeOf<T>>(
        &self,
        role: Role,
        output: Output<'a, E>,
        label: Label,
    ) -> Output<'a, E> {
        #[cfg(feature = "device")]
        self.admit_memory(output.device(), label);
        let order = self.order_of(role, output.shape, E::COUNT, label);
        self.admit(role, output.item_count(), label);
        output.permuted(order)
    }
}
