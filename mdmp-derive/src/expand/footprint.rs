//! Footprints as the runtime's operations, and questions about types.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote_spanned};

use super::{Context, temporary};
use crate::analyze::{Doubt, Path, Question, Term};
use crate::schedule::{Base, Footprint, Input, Op, Test};

/// Asks the runtime's `TypeOf` about `place`, which is not evaluated, and which the borrow checker
/// does not see.
pub fn ask_type(place: &dyn ToTokens, question: &str, span: Span) -> TokenStream {
    let question = temporary(question, span);
    quote_spanned! {span=> ({
        #[allow(unreachable_code)]
        let __type = if true { __mdmp::TypeOf::IT } else { __mdmp::TypeOf::of(__mdmp::never(), &#place) };
        __type.#question()
    })}
}

/// The variable that holds the value of a kernel's header.
pub fn source(span: Span) -> TokenStream {
    quote_spanned!(span=> __source)
}

fn number(value: usize) -> Literal {
    Literal::usize_unsuffixed(value)
}

impl Footprint {
    /// Its operations, as a constant.
    pub(super) fn operations(&self, span: Span) -> TokenStream {
        let list = |nodes: &[usize]| {
            let nodes = nodes.iter().copied().map(number);
            quote_spanned!(span=> #(#nodes),*)
        };
        let op = |op: &Op| {
            let (name, arguments) = match op {
                Op::Literal(value) => (
                    "Literal".into(),
                    Literal::i64_unsuffixed(*value).into_token_stream(),
                ),
                Op::Unknown => return quote_spanned!(span=> __mdmp::Op::Unknown),
                Op::Ask(input, question, at) => {
                    let (input, question, at) = (number(*input), ask(*question, span), list(at));
                    (
                        "Ask".into(),
                        quote_spanned!(span=> #input, #question, &[#at]),
                    )
                }
                Op::Position(_, len) => ("Position".into(), list(&[*len])),
                Op::Item(nodes, false) => ("Until".into(), list(nodes)),
                Op::Item(nodes, true) => ("Through".into(), list(nodes)),
                Op::Binary(operator, nodes) => (format!("{operator:?}"), list(nodes)),
                Op::Select(index, choices) => {
                    let (index, choices) = (number(*index), list(choices));
                    ("Select".into(), quote_spanned!(span=> #index, &[#choices]))
                }
                Op::Access {
                    container,
                    writes,
                    when,
                    at,
                } => {
                    let (first, at) = (list(&[(*container).into(), *when]), list(at));
                    (
                        if *writes { "Write" } else { "Read" }.into(),
                        quote_spanned!(span=> #first, &[#at]),
                    )
                }
                Op::Exchange(container, [plan, buffer]) => (
                    "Exchange".into(),
                    list(&[(*container).into(), *plan, *buffer]),
                ),
            };
            let name = temporary(&name, span);
            quote_spanned!(span=> __mdmp::Op::#name(#arguments))
        };
        let ops = self.ops.iter().map(op);
        quote_spanned!(span=> &[#(#ops),*])
    }
}

fn ask(question: Question, span: Span) -> TokenStream {
    let text = format!("{question:?}");
    let name = format_ident!(
        "{}",
        text.split('(').next().unwrap_or_default(),
        span = span
    );
    match question {
        Question::Along(axis)
        | Question::Stride(axis)
        | Question::Start(axis)
        | Question::End(axis) => {
            let axis = number(axis.into());
            quote_spanned!(span=> __mdmp::Ask::#name(#axis))
        }
        _ => quote_spanned!(span=> __mdmp::Ask::#name),
    }
}

impl Context<'_> {
    fn base(&self, base: &Base, span: Span) -> TokenStream {
        match base {
            Base::Path(path) => self.path(path),
            Base::Constant(name) => name.to_token_stream(),
            Base::Source => {
                let source = source(span);
                quote_spanned!(span=> *#source.value())
            }
        }
    }

    pub(super) fn test(&self, test: Test, base: &Base, span: Span) -> TokenStream {
        let question = match test {
            Test::IsPlain => "is_plain",
            Test::IsInert => "is_inert",
            Test::IsData => "is_data",
            Test::IsContainer => "is_container",
            Test::HoldsNoComm => "holds_no_comm",
        };
        ask_type(&self.base(base, span), question, span)
    }

    /// A test that what the function takes for lengths of `container` reads no cell, if that is in doubt.
    pub(super) fn has_true_lengths(&self, container: &Path, span: Span) -> Option<TokenStream> {
        let doubts = &self.facts.doubtful_lengths;
        let asks = |doubt| doubts.iter().any(|it| it.0 == *container && it.1 == doubt);
        if asks(Doubt::Always) {
            return Some(quote_spanned!(span=> false));
        }
        asks(Doubt::UnlessArray).then(|| ask_type(&self.path(container), "is_array", span))
    }

    /// The tests that must hold for the operands of a footprint to be read.
    pub(super) fn gates(&self, footprint: &Footprint, span: Span) -> Vec<TokenStream> {
        footprint
            .gates
            .iter()
            .map(|(test, base)| self.test(*test, base, span))
            .collect()
    }

    /// The operands of a footprint, which are there only if the `gates` hold.
    pub(super) fn operands(
        &self,
        footprint: &Footprint,
        gates: &[TokenStream],
        span: Span,
    ) -> TokenStream {
        let probe = |base: &_| {
            let base = self.base(base, span);
            quote_spanned!(span=> __mdmp::Probe(&#base))
        };
        let operand = |input: &Input| match input {
            Input::Value(base) => {
                let probe = probe(base);
                quote_spanned!(span=> #probe.operand())
            }
            Input::ValueOrShape(base) => {
                let probe = probe(base);
                quote_spanned!(span=> #probe.operand().or(#probe.shape()))
            }
            Input::Shape(base) => {
                let probe = probe(base);
                quote_spanned!(span=> __mdmp::Operand::Unknown.or(#probe.shape()))
            }
            Input::Type(name) => quote_spanned!(span=> __mdmp::TypeOf::<#name>::IT.operand()),
            Input::Test(test, base) => {
                let test = self.test(*test, base, span);
                quote_spanned!(span=> __mdmp::Operand::flag #test)
            }
        };
        let operands = footprint.inputs.iter().map(operand);
        if gates.is_empty() {
            return quote_spanned!(span=> __mdmp::Some(&[#(#operands),*]));
        }
        quote_spanned! {span=>
            __mdmp::operands(&if #(#gates)&&* { __mdmp::Some([#(#operands),*]) } else { __mdmp::None })
        }
    }

    /// The operations and the operands of a footprint, as two arguments.
    pub(super) fn footprint(&self, footprint: &Footprint, span: Span) -> TokenStream {
        let (ops, operands) = (
            footprint.operations(span),
            self.operands(footprint, &self.gates(footprint, span), span),
        );
        // An item of its own keeps it from the borrow checker, whose time grows faster than a function.
        quote_spanned!(span=> { const OPS: &[__mdmp::Op] = #ops; OPS }, #operands)
    }

    /// The areas of some staged receives, each with its container's number.
    pub(super) fn areas(&self, transfers: &[(usize, u8)], span: Span) -> TokenStream {
        let areas = transfers.iter().map(|&(id, container)| {
            let (name, container) = (&self.names[id], number(container.into()));
            quote_spanned!(span=> (#container, &#name.area))
        });
        quote_spanned!(span=> &[#(#areas),*])
    }

    /// A test that computing `term` at `at` cannot panic.
    pub(super) fn fits(&self, term: &Term, at: usize, span: Span) -> TokenStream {
        let footprint = self.footprint(&Footprint::of_term(self.facts, term, at), span);
        quote_spanned!(span=> __mdmp::fits(#footprint))
    }
}
