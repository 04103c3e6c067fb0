//! Footprints and terms as the runtime's interval arithmetic.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote_spanned};

use super::{Context, temporary};
use crate::analyze::{Operator, Term};
use crate::schedule::Footprint;

fn counter(span: Span) -> Ident {
    temporary(&format!("__{}", Footprint::COUNTER), span)
}

pub struct Arithmetic<'a> {
    context: &'a Context<'a>,
    footprint: &'a Footprint,
    span: Span,
}

impl<'a> Arithmetic<'a> {
    pub fn new(context: &'a Context<'a>, footprint: &'a Footprint, span: Span) -> Self {
        Self {
            context,
            footprint,
            span,
        }
    }

    /// A block whose value is the array of cells, or a closure from the counter to it.
    pub fn cells(&self) -> TokenStream {
        let span = self.span;
        let (inputs, values) = (self.lets(true), self.lets(false));
        let cells = self.footprint.cells.iter().map(|cell| {
            if let [term] = &cell[..] {
                let term = self.operand(term, TIGHTEST);
                return quote_spanned!(span=> #term.cells());
            }
            let axes = cell.iter().map(|term| self.term(term));
            quote_spanned!(span=> __mdmp::Cells::at(&[#(#axes),*]))
        });
        if self.footprint.uses_counter {
            let counter = counter(span);
            quote_spanned!(span=> { #inputs move |#counter: __mdmp::Extent| { #values [#(#cells),*] } })
        } else {
            quote_spanned!(span=> { #inputs #values [#(#cells),*] })
        }
    }

    /// The one term of a footprint that has only that.
    pub fn value(&self) -> TokenStream {
        let value = self.term(&self.footprint.cells[0][0]);
        if self.footprint.names.is_empty() {
            return value;
        }
        let (inputs, values) = (self.lets(true), self.lets(false));
        quote_spanned!(self.span=> { #inputs #values #value })
    }

    fn lets(&self, inputs: bool) -> TokenStream {
        let names = self.footprint.names.iter().enumerate();
        let lets = names
            .filter(|(_, name)| name.is_input == inputs)
            .map(|(index, name)| {
                let (variable, value) = (self.term(&Term::Named(index)), self.term(&name.term));
                quote_spanned!(self.span=> let #variable = #value;)
            });
        lets.collect()
    }

    fn term(&self, term: &Term) -> TokenStream {
        let (span, path) = (self.span, |path| self.context.path(path));
        let extent = |value: TokenStream| quote_spanned!(span=> __mdmp::Probe(&#value).extent());
        match term {
            Term::Literal(value) => {
                let value = Literal::i64_unsuffixed(*value);
                quote_spanned!(span=> __mdmp::Extent::of(#value))
            }
            Term::Variable(variable) => extent(path(variable)),
            Term::Constant(constant) => extent(constant.to_token_stream()),
            Term::Query(comm, query) => {
                let comm = path(comm);
                extent(quote_spanned!(span=> #comm.#query()))
            }
            Term::Length(container, axis) => {
                let container = path(container);
                match axis {
                    Some(axis) => {
                        quote_spanned!(span=> __mdmp::Probe(&#container).shape().along(#axis))
                    }
                    None => quote_spanned!(span=> __mdmp::Probe(&#container).shape().count()),
                }
            }
            Term::Standard(container) => {
                let container = path(container);
                quote_spanned!(span=> __mdmp::Probe(&#container).shape().count() * 0)
            }
            Term::Binary(operator, left, right) => self.binary(*operator, left, right),
            Term::All => quote_spanned!(span=> __mdmp::Extent::ALL),
            Term::Unknown => quote_spanned!(span=> __mdmp::Extent::UNKNOWN),
            Term::Named(index) => {
                let name = format!("__{}", self.footprint.names[*index].text);
                temporary(&name, span).into_token_stream()
            }
            Term::Counter => counter(span).into_token_stream(),
        }
    }

    fn binary(&self, operator: Operator, left: &Term, right: &Term) -> TokenStream {
        let span = self.span;
        let method = match operator {
            Operator::Min => "min",
            Operator::Max => "max",
            Operator::SaturatingSub => "saturating_sub",
            Operator::Or => "or",
            Operator::Until => "until",
            Operator::Through => "through",
            Operator::CountedBack => "counted_back",
            Operator::Add | Operator::Sub | Operator::Mul | Operator::Div | Operator::Rem => {
                return self.infix(operator, left, right);
            }
        };
        let (method, left, right) = (
            temporary(method, span),
            self.operand(left, TIGHTEST),
            self.term(right),
        );
        quote_spanned!(span=> #left.#method(#right))
    }

    fn infix(&self, operator: Operator, left: &Term, right: &Term) -> TokenStream {
        let (span, level) = (self.span, precedence(operator));
        let left = self.operand(left, level);
        let right = match right {
            Term::Literal(value) => Literal::i64_unsuffixed(*value).into_token_stream(),
            _ => self.operand(right, level + 1),
        };
        match operator {
            Operator::Add => quote_spanned!(span=> #left + #right),
            Operator::Sub => quote_spanned!(span=> #left - #right),
            Operator::Mul => quote_spanned!(span=> #left * #right),
            Operator::Div => quote_spanned!(span=> #left / #right),
            _ => quote_spanned!(span=> #left % #right),
        }
    }

    fn operand(&self, term: &Term, level: u8) -> TokenStream {
        let tokens = self.term(term);
        match term {
            Term::Binary(operator, ..) if precedence(*operator) < level => {
                quote_spanned!(self.span=> (#tokens))
            }
            _ => tokens,
        }
    }

    /// A test that computing `term` cannot panic.
    pub fn fits(&self, term: &Term) -> TokenStream {
        let term = self.operand(term, TIGHTEST);
        quote_spanned!(self.span=> #term.fits())
    }
}

const TIGHTEST: u8 = 2;

fn precedence(operator: Operator) -> u8 {
    match operator {
        Operator::Add | Operator::Sub => 0,
        Operator::Mul | Operator::Div | Operator::Rem => 1,
        _ => TIGHTEST,
    }
}
