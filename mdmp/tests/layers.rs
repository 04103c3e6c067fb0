//! Holds the runtime's modules to the layers that `docs/architecture.md` gives, and its `unsafe` to few files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The code of each file below a folder, without its comments and its tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => sources(&path),
        path => {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|it| !it.starts_with("mod tests {"));
            let code = lines.filter(|it| !it.trim_start().starts_with("//"));
            vec![(path, code.collect::<Vec<_>>().join("\n"))]
        }
    };
    fs::read_dir(folder).unwrap().flat_map(read).collect()
}

/// The row of each module in the table under a heading.
fn layers(heading: &str) -> BTreeMap<String, usize> {
    let page = fs::read_to_string(checkout().join("docs/architecture.md")).unwrap();
    let section = page.lines().skip_while(|it| *it != heading).skip(4);
    let mut layers = BTreeMap::new();
    for (nth, row) in section.take_while(|it| it.starts_with('|')).enumerate() {
        let names = row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        layers.extend(names.map(|name| (name.to_owned(), nth)));
    }
    layers
}

fn assert_layered(heading: &str, folder: &str) {
    let (layers, folder) = (layers(heading), checkout().join(folder));
    for (path, code) in sources(&folder) {
        let top = path.strip_prefix(&folder).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if module == "lib"
            || path.extension().is_some_and(|it| it != "rs")
            || path.ends_with("damage.rs")
            || path.parent().unwrap().ends_with("tests")
        {
            continue;
        }
        let ours = layers.get(module);
        assert!(ours.is_some(), "the table lacks `{module}`");
        for rest in code.split("crate::").skip(1) {
            let used = rest
                .split(|it: char| it != '_' && !it.is_alphanumeric())
                .next()
                .unwrap();
            assert!(
                used == module || layers.get(used).is_none_or(|theirs| Some(theirs) < ours),
                "{} uses `{used}`, which is not above it",
                path.display()
            );
        }
    }
}

#[test]
fn the_engine_has_its_layers() {
    assert_layered("### The engine", "mdmp-rt/engine/src");
}

#[test]
fn the_typed_layer_has_its_layers() {
    assert_layered("### The typed layer", "mdmp-rt/src");
}

#[test]
fn unsafe_blocks_lie_in_at_most_thirty_files() {
    let mut files = sources(&checkout().join("mdmp-rt/src"));
    files.extend(sources(&checkout().join("mdmp-rt/engine/src")));
    // The features for GPUs have files of their own, which the next test counts.
    files.retain(|(path, code)| code.contains("unsafe {") && !path.ends_with("device/raw.rs"));
    let paths: Vec<_> = files.iter().map(|it| &it.0).collect();
    assert!((1..=30).contains(&paths.len()), "{paths:#?}");
}

#[test]
fn the_device_crate_has_its_layers_and_few_unsafe_files() {
    assert_layered("### The device crate", "mdmp-rt/device/src");
    let files = sources(&checkout().join("mdmp-rt/device/src"));
    let count = files.iter().filter(|it| it.1.contains("unsafe {")).count();
    assert!((1..=6).contains(&count), "{count}");
}
