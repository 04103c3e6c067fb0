//! The path by which generated code reaches the `mdmp` crate.

use proc_macro2::Span;
use syn::{Ident, Path, parse_quote};

/// The `crate = ..` option if it was given, or else the dependency's name in the user's manifest.
pub fn path(option: Option<Path>) -> Path {
    option.unwrap_or_else(|| {
        let manifest = std::env::var_os("CARGO_MANIFEST_DIR")
            .map(|dir| std::path::Path::new(&dir).join("Cargo.toml"))
            .and_then(|file| std::fs::read_to_string(file).ok());
        let name = manifest.as_deref().and_then(renamed);
        let name = Ident::new(name.as_deref().unwrap_or("mdmp"), Span::call_site());
        parse_quote!(::#name)
    })
}

/// Finds the dependency that says `package = "mdmp"`. A TOML parser would double the build time
/// of this crate, and `crate = ..` covers the spellings that this misses.
fn renamed(manifest: &str) -> Option<String> {
    let mut table = "";
    for line in manifest.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if let Some(header) = line.strip_prefix('[') {
            table = header.trim_end_matches(']');
        }
        if !line.contains("mdmp") || !table.contains("dependencies") {
            continue;
        }
        let line = line.replace([' ', '\t', '"', '\''], "");
        let mut entries = line.split(['{', ',', '}']);
        let name = if line == "package=mdmp" {
            table.rsplit('.').next()?
        } else if line.ends_with(".package=mdmp") || entries.any(|entry| entry == "package=mdmp") {
            line.split(['=', '.']).next()?
        } else {
            continue;
        };
        let name = name.replace('-', "_");
        return syn::parse_str::<Ident>(&name).is_ok().then_some(name);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::renamed;

    #[test]
    fn finds_each_spelling_of_a_renamed_dependency() {
        for manifest in [
            "[dependencies]\nmy-mp = { version = \"1\", package = \"mdmp\" }",
            "[dev-dependencies.my-mp]\npackage = 'mdmp' # renamed",
            "[dependencies]\nmy_mp.package = \"mdmp\"",
        ] {
            assert_eq!(renamed(manifest).as_deref(), Some("my_mp"), "{manifest}");
        }
    }

    #[test]
    fn ignores_what_only_looks_like_one() {
        for manifest in [
            "[dependencies]\nmdmp = \"1\"",
            "[dependencies]\nrt = { package = \"mdmp-rt\" }",
            "[dependencies]\n# mp = { package = \"mdmp\" }",
            "[package.metadata]\npackage = \"mdmp\"",
        ] {
            assert_eq!(renamed(manifest), None, "{manifest}");
        }
    }
}
