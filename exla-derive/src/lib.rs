//! `#[derive(Container)]`. Use it through the `exla` crate.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Data, DeriveInput, Error, Field, Member, parse_macro_input, parse_quote};

/// Makes a struct a container, so that it can hold typespecs, tensors, buffers or expressions.
///
/// Each type parameter stands for a leaf or for a container of them. Each field is such a
/// parameter, or a container that holds one, such as `Vec<Layer<T>>`. A field marked
/// `#[container(keep)]` is no tensor: it is cloned along, and is part of the compile key, so it
/// must be `Clone + PartialEq + Send + Sync + 'static`. `#[container(rename = "name")]` sets a
/// field's name in paths and files.
#[proc_macro_derive(Container, attributes(container))]
pub fn derive_container(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let name = &input.ident;
    let generics = &input.generics;
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(name, "only structs can derive `Container`"));
    };
    let parameters: Vec<_> = generics.type_params().collect();
    if parameters.is_empty() || generics.lifetimes().next().is_some() {
        let advice = "a container takes its leaves as a type parameter, and has no lifetime: `struct Params<T> { weight: T }`";
        return Err(Error::new_spanned(name, advice));
    }
    if generics.where_clause.is_some()
        || parameters.iter().any(|parameter| !parameter.bounds.is_empty())
    {
        return Err(Error::new_spanned(
            generics,
            "a container must hold any kind of leaf, so its parameters take no bounds",
        ));
    }

    let api = quote!(::exla::container);
    let mut flatten = Vec::new();
    let mut rebuild = Vec::new();
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let options = Options::of(field)?;
        let segment = match (&options.rename, &member) {
            (Some(name), _) => quote!(#api::Segment::Field(#name)),
            (None, Member::Named(name)) => {
                let name = syn::ext::IdentExt::unraw(name).to_string();
                quote!(#api::Segment::Field(#name))
            }
            (None, Member::Unnamed(index)) => quote!(#api::Segment::Index(#index)),
        };
        if options.keep {
            flatten.push(quote!(out.kept(&self.#member);));
            rebuild
                .push(quote!(#member: #api::Source::child(source, #segment, #api::Source::kept)?));
        } else if options.added {
            flatten.push(quote!(out.added(#segment, &self.#member);));
            rebuild.push(quote!(#member: #api::Source::child(source, #segment, |source| {
                #api::Source::has_added(source)?.then(|| #api::Rebuild::rebuild(source)).transpose()
            })?));
        } else if !mentions(field.ty.to_token_stream(), &parameters) {
            let advice = "this field holds none of the struct's type parameters; if it is no tensor, mark it `#[container(keep)]`";
            return Err(Error::new_spanned(&field.ty, advice));
        } else {
            flatten.push(quote!(out.child(#segment, &self.#member);));
            rebuild.push(
                quote!(#member: #api::Source::child(source, #segment, #api::Rebuild::rebuild)?),
            );
        }
    }

    let header = |implemented: TokenStream, with_leaf: bool| {
        let mut bounded = generics.clone();
        bounded
            .type_params_mut()
            .for_each(|parameter| parameter.bounds.push(parse_quote!(#implemented)));
        if with_leaf {
            bounded.params.insert(0, parse_quote!(__L));
        }
        let bounded = bounded.split_for_impl().0;
        let arguments = generics.split_for_impl().1;
        quote!(impl #bounded #implemented for #name #arguments)
    };
    let with = generics.params.iter().map(|parameter| match parameter {
        syn::GenericParam::Type(syn::TypeParam { ident, .. }) => {
            quote!(<#ident as #api::Nested>::With<__U>)
        }
        syn::GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
        syn::GenericParam::Lifetime(_) => unreachable!("lifetimes were refused above"),
    });
    let nested = header(quote!(#api::Nested), false);
    let flattened = header(quote!(#api::Flatten<__L>), true);
    let rebuilt = header(quote!(#api::Rebuild<__L>), true);
    Ok(quote! {
        #nested {
            type With<__U: #api::Leaf> = #name<#(#with),*>;
        }
        #flattened {
            #[inline]
            fn flatten(&self, out: &mut #api::Flat<__L>) {
                #(#flatten)*
            }
        }
        #rebuilt {
            #[inline]
            fn rebuild(source: &mut impl #api::Source<__L>) -> ::exla::Result<Self> {
                ::core::result::Result::Ok(Self { #(#rebuild),* })
            }
        }
    })
}

/// `()` counts too, as a container of nothing.
fn mentions(tokens: TokenStream, parameters: &[&syn::TypeParam]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => parameters.iter().any(|parameter| parameter.ident == name),
        TokenTree::Group(group) => {
            group.stream().is_empty() || mentions(group.stream(), parameters)
        }
        _ => false,
    })
}

#[derive(Default)]
struct Options {
    keep: bool,
    /// For exla's own structs: an `Option` that leaves no trace while it is empty, so that older dumps
    /// still fit. It must follow a field that leaves one, and two would be told apart by nothing.
    added: bool,
    rename: Option<syn::LitStr>,
}

impl Options {
    fn of(field: &Field) -> syn::Result<Self> {
        let mut options = Self::default();
        for attribute in
            field.attrs.iter().filter(|attribute| attribute.path().is_ident("container"))
        {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("keep") {
                    options.keep = true;
                } else if option.path.is_ident("added") {
                    options.added = true;
                } else if option.path.is_ident("rename") {
                    options.rename = Some(option.value()?.parse()?);
                } else {
                    return Err(option.error("expected `keep` or `rename = \"name\"`"));
                }
                Ok(())
            })?;
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_field_that_is_no_tensor_is_told_what_it_needs() {
        let expand = |input| super::expand(&input).map(drop).map_err(|error| error.to_string());
        let refused = expand(syn::parse_quote!(
            struct Layer<T> {
                weight: T,
                rate: f64,
            }
        ));
        assert!(refused.unwrap_err().contains("`#[container(keep)]`"));
        assert_eq!(
            expand(syn::parse_quote!(
                struct Layer<T>(Vec<(T, T)>, ());
            )),
            Ok(())
        );
    }
}
