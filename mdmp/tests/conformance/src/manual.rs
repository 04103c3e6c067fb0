//! Compiles and runs the snippets of the manual.

macro_rules! pages {
    ($($(#[$only:meta])? $name:ident: $path:literal,)*) => {$(
        $(#[$only])?
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    attribute: "docs/attribute.md",
    collectives: "docs/collectives.md",
    data: "docs/data.md",
    files: "docs/files.md",
    from_mpi: "docs/from-mpi.md",
    #[cfg(feature = "gpu")]
    gpu: "docs/gpu.md",
    grids: "docs/grids.md",
    porting: "docs/porting.md",
    regions_and_plans: "docs/regions-and-plans.md",
    symmetric_memory: "docs/symmetric-memory.md",
    tutorial: "docs/tutorial.md",
}
