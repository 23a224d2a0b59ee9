//! Writes the type that stands beside a listener's function.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, ItemFn};

use crate::handler::{Handler, ParameterKind};
use crate::options::Options;

pub(crate) fn companion(function: &ItemFn, handler: &Handler, options: &Options) -> TokenStream {
    let vis = &function.vis;
    let name = handler.name;
    let cfgs: Vec<_> = function.attrs.iter().filter(|attr| attr.path().is_ident("cfg")).collect();
    let about = format!("The listener made from [`{name}()`].");
    let payload = handler.input().map_or(quote!(()), |input| input.inner.to_token_stream());
    let listener = listener(function, handler, options, &payload);
    let states =
        handler.parameters.iter().filter(|parameter| parameter.kind == ParameterKind::State);
    let states = states.map(|state| state.inner);
    let calls = calls(options);
    quote! {
        #(#cfgs)*
        #[doc = #about]
        #[allow(non_camel_case_types)]
        #vis struct #name {}

        #(#cfgs)*
        impl #name {
            /// The listener, to hand to a worker.
            #vis fn listener() -> ::duely::Listener {
                #listener #(.needs::<#states>())* #(#calls)*
            }

            /// The listener's queue, with its settings.
            #vis fn queue(duely: &::duely::Duely) -> ::duely::Queue<#payload> {
                Self::listener().queue::<#payload>(duely)
            }
        }

        #(#cfgs)*
        ::duely::__private::inventory::submit! { ::duely::__private::Discovered(#name::listener) }
    }
}

/// The call that makes the `Listener`, with a closure that hands each parameter its value.
fn listener(
    function: &ItemFn,
    handler: &Handler,
    options: &Options,
    payload: &TokenStream,
) -> TokenStream {
    let name = handler.name;
    let queue = options.queue(name);
    // Hygiene keeps these names from hiding the user's function.
    let local = |name: &str| Ident::new(name, Span::mixed_site());
    let input = local("_input");
    let job = quote!(::duely::Job<#payload>);
    let (input_type, one_job, size) = match handler.batch() {
        Some(_) => {
            let size = count(options.get("batch").unwrap_or("1"));
            (quote!(::std::vec::Vec<#job>), quote!(#input[0]), Some(quote!(#size,)))
        }
        None => (job, quote!(#input), None),
    };
    let mut lookups = Vec::new();
    let mut arguments = Vec::new();
    for (index, parameter) in handler.parameters.iter().enumerate() {
        let mut argument = input.clone();
        if parameter.kind == ParameterKind::State {
            let state = parameter.inner;
            argument = local(&format!("state{index}"));
            lookups.push(quote!(let #argument = #one_job.state::<#state>();));
        }
        argument.set_span(argument.span().located_at(parameter.written.span()));
        arguments.push(argument);
    }
    let constructor = match (size.is_some(), function.sig.asyncness.is_some()) {
        (false, true) => "new",
        (false, false) => "blocking",
        (true, true) => "batched",
        (true, false) => "batched_blocking",
    };
    // An unfit return type is reported on the tokens of this call, and an unfit payload where the
    // call names it.
    let at = match &function.sig.output {
        syn::ReturnType::Type(_, output) => output.span(),
        syn::ReturnType::Default => name.span(),
    };
    let at = Span::call_site().located_at(at);
    let constructor = Ident::new(constructor, at);
    quote_spanned! {at=>
        ::duely::Listener::#constructor::<#payload, _>(#queue, #size |#input: #input_type| {
            #(#lookups)*
            #name(#(#arguments),*)
        })
    }
}

/// A builder call for each option that the constructor does not take.
fn calls(options: &Options) -> impl Iterator<Item = TokenStream> {
    let zone = options.get("tz").unwrap_or("UTC");
    let every = options.get("every").and_then(|text| duely_syntax::parse_duration(text).ok());
    let calls = [
        options.get("concurrency").map(count).map(|count| quote!(.concurrency(#count))),
        options.get("topic").map(|topic| quote!(.topic(#topic))),
        options.get("by_key").map(|_| quote!(.by_key())),
        options.get("cron").map(|line| quote!(.cron(#line, #zone))),
        every.map(|period| {
            let seconds = period.as_secs();
            let nanos = period.subsec_nanos();
            quote!(.every(::core::time::Duration::new(#seconds, #nanos)))
        }),
    ];
    let settings = options.settings().map(|(name, value)| quote!(.setting(#name, #value)));
    calls.into_iter().flatten().chain(settings)
}

fn count(digits: &str) -> Literal {
    digits.parse().expect("a count is checked when it is read")
}
