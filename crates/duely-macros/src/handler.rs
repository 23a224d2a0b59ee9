//! What a listener's function takes.

use syn::{Error, FnArg, GenericArgument, Ident, PathArguments, Result, Signature, Type};

pub(crate) struct Handler<'a> {
    pub(crate) name: &'a Ident,
    pub(crate) parameters: Vec<Parameter<'a>>,
}

pub(crate) struct Parameter<'a> {
    pub(crate) kind: ParameterKind,
    pub(crate) written: &'a Type,
    /// The type of the payload or of the state.
    pub(crate) inner: &'a Type,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ParameterKind {
    Job,
    Batch,
    State,
}

impl<'a> Handler<'a> {
    pub(crate) fn read(signature: &'a Signature) -> Result<Self> {
        if !signature.generics.params.is_empty() {
            let message = "a listener cannot be generic: its queue carries one type of payload";
            return Err(Error::new_spanned(&signature.generics, message));
        }
        let parameters = signature.inputs.iter().map(parameter).collect::<Result<Vec<_>>>()?;
        if let Some(second) = parameters.iter().filter(|p| p.kind != ParameterKind::State).nth(1) {
            let message =
                "a listener takes one `Job<T>`; for several, take `Vec<Job<T>>` and set `batch`";
            return Err(Error::new_spanned(second.written, message));
        }
        Ok(Self { name: &signature.ident, parameters })
    }

    /// The parameter that takes the job or the batch.
    pub(crate) fn input(&self) -> Option<&Parameter<'a>> {
        self.parameters.iter().find(|parameter| parameter.kind != ParameterKind::State)
    }

    pub(crate) fn batch(&self) -> Option<&Parameter<'a>> {
        self.input().filter(|input| input.kind == ParameterKind::Batch)
    }
}

fn parameter(argument: &FnArg) -> Result<Parameter<'_>> {
    let FnArg::Typed(argument) = argument else {
        let message =
            "a listener cannot take `self`; make it a free function that takes `State<S>`";
        return Err(Error::new_spanned(argument, message));
    };
    let written = &*argument.ty;
    let (kind, inner) = if let Some(payload) = inside("Job", written) {
        (ParameterKind::Job, payload)
    } else if let Some(payload) = inside("Vec", written).and_then(|item| inside("Job", item)) {
        (ParameterKind::Batch, payload)
    } else if let Some(state) = inside("State", written) {
        (ParameterKind::State, state)
    } else {
        let message = match bare(written) {
            Type::Reference(_) => {
                "a listener takes `Job<T>`, `Vec<Job<T>>` or `State<S>` by value, not by reference"
            }
            _ => {
                "a listener takes `Job<T>` or `Vec<Job<T>>` for its payload, and `State<S>` for what the worker shares"
            }
        };
        return Err(Error::new_spanned(written, message));
    };
    if kind != ParameterKind::State && matches!(bare(inner), Type::Reference(_)) {
        let message = "a job owns its payload; use a type such as `String` or `Bytes`";
        return Err(Error::new_spanned(inner, message));
    }
    Ok(Parameter { kind, written, inner })
}

/// The `T` of `wrapper<T>`, by whatever path the wrapper is named.
fn inside<'a>(wrapper: &str, ty: &'a Type) -> Option<&'a Type> {
    let Type::Path(ty) = bare(ty) else { return None };
    let last = ty.path.segments.last().filter(|last| last.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

/// A type that came through `macro_rules!` is wrapped in an invisible group.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}
