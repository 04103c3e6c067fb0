//! The second form of a directive or a kernel, for a container that turns out to be a `Managed`.
//!
//! For any other type that form begins with a call that never returns, which hides it from the borrow
//! checker. Its `unsafe` block promises that the buffer is a part of the container that has just been asked.

use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote_spanned};
use syn::Expr;
use syn::visit_mut::{self, VisitMut};

use super::footprint::ask_type;
use super::kernel::Sweep;
use super::lower::Lowering;
use super::place::Saved;
use super::transfer::Parts;
use super::{Context, generated};
use crate::analyze::{Method, Path, Transfer};
use crate::schedule::{Base, Deferral, Test, Watching};
use crate::syntax::place::{self, Projection};
use crate::syntax::{Family, bare_mut};

/// Has the reads of a container go through a variable that does not wait.
struct Redirect<'a> {
    root: &'a Ident,
    path: &'a Path,
    look: Ident,
    /// What says whether a cell may be read there, if each read must ask.
    guard: Option<Ident>,
}

impl Redirect<'_> {
    fn is_container(&self, base: &Expr) -> bool {
        let Some((root, steps)) = place::split(base) else {
            return false;
        };
        let mut fields = self.path.fields();
        let is_next =
            |step: &Projection| matches!(step, Projection::Field(it) if Some(*it) == fields.next());
        root == self.root && steps.len() == self.path.steps.len() && steps.iter().all(is_next)
    }

    /// With a guard, any other use goes to the container itself, which waits.
    fn redirect(&self, base: &mut Expr) {
        if self.guard.is_none() && self.is_container(base) {
            let look = &self.look;
            *bare_mut(base) = Expr::Verbatim(quote_spanned!(look.span()=> (*#look)));
        }
    }
}

impl VisitMut for Redirect<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let (Some(guard), Expr::Index(it)) = (self.guard.clone(), &mut *expr)
            && self.is_container(&it.expr)
        {
            self.visit_expr_mut(&mut it.index);
            let (look, at) = (&self.look, &it.index);
            // A subscript that is out of bounds panics at its own line.
            let span = generated(it.bracket_token.span.open());
            return *expr = syn::parse_quote_spanned! {span=>
                (*match (#at,) { (__at,) => match __mdmp::Probe(&__at).__cell() {
                    __cell if #guard.__passes(__cell) => &(*#look)[__at],
                    __cell => &(*#guard.__holding(__cell))[__at],
                } })
            };
        }
        // A view whose subscript has been saved no longer shows its `s![..]`.
        let is_view = matches!(place::project(expr), Some((_, Projection::View(..))))
            || matches!(expr, Expr::MethodCall(it) if matches!(it.args.last(), Some(Expr::Verbatim(_))) && it.method == "slice");
        match expr {
            Expr::Index(it) => self.redirect(&mut it.expr),
            Expr::MethodCall(it)
                if is_view || Method::named(&it.method.to_string()) == Method::Lends =>
            {
                self.redirect(&mut it.receiver);
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

fn mentions(code: TokenStream, name: &Ident) -> bool {
    code.into_iter().any(|token| match token {
        TokenTree::Ident(it) => it == *name,
        TokenTree::Group(it) => mentions(it.stream(), name),
        _ => false,
    })
}

impl Context<'_> {
    fn redirect(&self, code: &mut Expr, path: &Path, look: &Ident, guard: Option<Ident>) {
        let (root, look) = (&self.facts.locals[path.root].ident, look.clone());
        Redirect {
            root,
            path,
            look,
            guard,
        }
        .visit_expr_mut(code);
    }

    /// Runs `managed` if one of these containers is one and `also` holds, and otherwise `usual`. Each of `vetoes`
    /// asks whether the types allow that.
    fn choice(
        &self,
        containers: &[&Path],
        [also, vetoes]: [Vec<TokenStream>; 2],
        [managed, usual]: [TokenStream; 2],
        span: Span,
    ) -> TokenStream {
        let mut answers = containers
            .iter()
            .map(|it| ask_type(&self.path(it), "managed", span));
        let (first, mut structs) = (answers.next(), Vec::new());
        for path in containers.iter().flat_map(|it| it.structs(usize::MAX)) {
            structs.extend((!structs.contains(&path)).then_some(path));
        }
        let gates = structs
            .into_iter()
            .map(|it| self.test(Test::IsPlain, &Base::Path(it), span));
        let gates = gates.chain(also);
        quote_spanned! {span=>
            let __managed = #first #(.or(#answers))*;
            #(let __managed = #vetoes.and(__managed);)*
            #[allow(unreachable_code, unused)]
            if __managed.applies() #(&& #gates)* {
                use __mdmp::Unmanaged as _;
                __managed.enter();
                #managed
            } else {
                #usual
            }
        }
    }

    /// The start of `__call`, which is `usual` unless it can stay pending in its container. The receives of
    /// `first` land before it.
    pub(super) fn deferred(
        &self,
        transfer: &Transfer,
        deferral: &Deferral,
        [first, usual]: [TokenStream; 2],
    ) -> TokenStream {
        let span = generated(transfer.directive.span);
        let (runtime, container) = (
            quote_spanned!(span=> __mdmp),
            self.path(&deferral.container),
        );
        let (lowering, buffers) = (
            Lowering::new(&transfer.directive, &runtime),
            &transfer.directive.buffers,
        );
        let start = if transfer.family() == Family::Send {
            let Saved {
                subscripts,
                mut later,
                cells,
                ..
            } = Saved::new(&buffers[0], false, span);
            let lets = subscripts
                .iter()
                .map(|(name, value)| quote_spanned!(span=> let #name = #value;));
            self.redirect(
                &mut later.expr,
                &deferral.container,
                &Ident::new("__look", span),
                None,
            );
            let input = lowering.buffer(&later);
            quote_spanned! {span=>
                #(#lets)*
                __mdmp::Shared::new(&#container).__land_if_in(&#cells);
                let __look = __mdmp::Shared::new(&#container).__look();
                __call.start_copied(#input);
            }
        } else {
            let (lands, defer) = (deferral.lands, lowering.method("defer"));
            let Saved {
                subscripts,
                later,
                cells,
                ..
            } = Saved::new(&buffers[buffers.len() - 1], false, span);
            let lets = subscripts
                .iter()
                .map(|(name, value)| quote_spanned!(span=> let #name = #value;));
            // The program's own `IndexMut` may read the container, or resize it.
            let take = quote_spanned! {span=>
                #(#lets)*
                let __is_opaque = !__mdmp::Cells::is_standard(&#cells);
                let mut __held = #container.__take(#lands, __is_opaque);
            };
            let output = lowering.buffer(&later);
            let restore = quote_spanned!(span=> #container.__restore(__held););
            match &buffers[..] {
                [input, _] => {
                    let input = lowering.buffer(input);
                    quote_spanned! {span=> match #input { __input => {
                        #take
                        match #output { __output => {
                            __mdmp::relate(&__input, &__output).infer();
                            unsafe { __call.#defer(&mut __held, __input, __output) }
                        } };
                        #restore
                    } }; }
                }
                _ => quote_spanned! {span=>
                    #take
                    match #output { __output => unsafe { __call.#defer(&mut __held, __output) } };
                    #restore
                },
            }
        };
        let managed = quote_spanned!(span=> #first #start);
        self.choice(
            &[&deferral.container],
            Default::default(),
            [managed, usual],
            span,
        )
    }

    /// A loop, which is `usual` unless it indexes a `Managed`. That form may be the kernel of this number.
    pub(super) fn watched(
        &self,
        watching: &Watching,
        number: Option<usize>,
        usual: &Expr,
    ) -> TokenStream {
        let (kernel, span) = (&watching.kernel, generated(watching.kernel.span));
        let mut code = self.originals.loops[&kernel.anchor].clone();
        let [
            mut watches,
            mut guards,
            mut landings,
            mut before,
            mut after,
            mut notes,
        ] = [(); 6].map(|()| TokenStream::new());
        let mut areas = Vec::new();
        for (nth, it) in (0..).zip(&watching.containers) {
            let name = |what| format_ident!("__{what}{}", "_".repeat(nth as usize), span = span);
            let (container, watch, held, look) = (
                self.path(&it.path),
                name("watch"),
                name("held"),
                name("look"),
            );
            let (nth, id) = (Literal::u32_unsuffixed(nth), Literal::u8_unsuffixed(it.id));
            watches.extend(
                quote_spanned!(span=> let mut #watch = __mdmp::Shared::new(&#container).__watch();),
            );
            areas.push(quote_spanned!(span=> (#id, &#watch.area)));
            landings.extend(quote_spanned!(span=> if __watching.needs(#nth) { __mdmp::Shared::new(&#container).__land(&mut #watch); }));
            notes.extend(quote_spanned!(span=> __watching.note(&#watch);));
            if it.is_written {
                before.extend(quote_spanned!(span=> let #held = #container.__take(false, false);));
                after.extend(quote_spanned!(span=> #container.__restore(#held);));
                // No other use could stand beside a borrow that lasts for the whole strip.
                let mut bare = code.clone();
                self.redirect(&mut bare, &it.path, &look, None);
                if it.is_only_indexed
                    && !mentions(
                        bare.to_token_stream(),
                        &self.facts.locals[it.path.root].ident,
                    )
                {
                    before.extend(quote_spanned!(span=> let #look = #container.__bare();));
                    code = bare;
                }
            } else {
                before.extend(quote_spanned!(span=> let #held = __mdmp::Shared::new(&#container).__look(); let #look = &*#held;));
                let (runs, guard) = (name("runs"), it.is_guarded.then(|| name("guard")));
                if let Some(guard) = &guard {
                    guards.extend(quote_spanned!(span=> let #runs = __mdmp::Shared::new(&#container).__runs(&#watch); __watching.guards(#nth, #runs.is_some());));
                    before.extend(quote_spanned!(span=> let #guard = &__mdmp::Shared::new(&#container).__guard(&#held, &#runs);));
                }
                self.redirect(&mut code, &it.path, &look, guard);
            }
        }
        for (nth, path) in watching.awaited.iter().enumerate() {
            let name = |what| format_ident!("__{what}{}", "_".repeat(nth), span = span);
            let (container, held, look) = (self.path(path), name("landed"), name("whole"));
            watches.extend(quote_spanned!(span=> __mdmp::Shared::new(&#container).__land_if_in(&__mdmp::Cells::WHOLE);));
            before.extend(quote_spanned!(span=> let #held = __mdmp::Shared::new(&#container).__look(); let #look = &*#held;));
            self.redirect(&mut code, path, &look, None);
        }
        let run = Sweep::watching(self, kernel).around(
            code,
            quote_spanned!(span=> &[#(#areas),*]),
            [guards, landings],
            // The strip may go into a closure, which the borrow checker sees apart.
            |strip| quote_spanned!(span=> __managed.enter(); #before #strip #after),
        );
        let theirs = number.map(|it| &self.schedule.kernels[it]);
        let waits = theirs
            .iter()
            .flat_map(|it| &it.checks)
            .map(|it| Parts::new(self, it.0).wait());
        let gives_way = number.filter(|_| theirs.is_some_and(|it| it.overtaking.is_some()));
        let gives_way = gives_way.map(|it| Sweep::new(self, it).gives_way());
        let paths = watching.containers.iter().map(|it| &it.path);
        let paths: Vec<_> = paths.chain(&watching.awaited).collect();
        let written = watching.containers.iter().filter(|it| it.is_written);
        let true_lengths = written.filter_map(|it| self.has_true_lengths(&it.path, span));
        let managed = quote_spanned!(span=> #(#waits)* #watches #run #notes);
        let ask = |question| move |path| ask_type(&self.path(path), question, span);
        let vetoes = (watching.joined.iter().map(ask("fields")))
            .chain(watching.lending.iter().map(ask("elements")));
        let choice = self.choice(
            &paths,
            [true_lengths.chain(gives_way).collect(), vetoes.collect()],
            [managed, quote_spanned!(span=> #usual;)],
            span,
        );
        quote_spanned!(span=> { #choice }).into_token_stream()
    }
}
