"""NumPy's and VTK's side of src/files.rs. It works in the current folder."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

U = np.fromfunction(lambda i, j, k: 1e6 * i + 1e3 * j + k, (5, 4, 3))
MATRIX = U[..., None, None] + np.arange(6).reshape(2, 3) / 8
PARTICLES = np.array(
    [(n % 3 == 0, (n, -n), (-1, 300)[n % 2], ("é", 1 + n * 1j)) for n in range(7)],
    [("alive", "?"), ("at", "f8", 2), ("type", "i2"), ("größe", "U1,c8")],
)


def save(name: str, array: np.ndarray, version: int) -> None:
    with Path(name).open("wb") as file:
        npy.write_array(file, array, (version, 0))


def with_header(text: str) -> bytes:
    return npy.magic(1, 0) + len(text).to_bytes(2, "little") + text.encode()


def write() -> None:
    for name, array in ("u", U), ("matrix", MATRIX):
        for version in 1, 2, 3:
            for order in "CF":
                for letter, dtype in ("l", "<f8"), ("b", ">f8"):
                    path = f"{name}{version}{order}{letter}.npy"
                    save(path, array.astype(dtype, order), version)

    # Padded, in another order, and with the other order of bytes.
    names = PARTICLES.dtype.names[::-1]
    dtype = np.dtype([(it, PARTICLES.dtype[it]) for it in names], align=True)
    np.save("particles.npy", PARTICLES[list(names)].astype(dtype.newbyteorder()))
    np.save("rows.npy", np.asfortranarray(np.arange(6, dtype="i4").reshape(3, 2)))

    np.save("single.npy", U.astype("<f4"))
    np.save("pickled.npy", U.astype(object))
    np.save("turned.npy", U.T)
    np.save("stray.npy", np.array([1, 1, 2], "i2"))
    np.savez("archive.npz", U)
    whole = Path("u1Cl.npy").read_bytes()
    start = "{'descr': '<f8', 'fortran_order': False, 'shape': "
    for name, content in {
        "short": whole[:-1],
        "headless": whole[:40],
        "nothing": b"",
        "damaged": whole.replace(b"False", b"Fals("),
        "deep": with_header(start + "(" * 999 + ")" * 999 + "}"),
        "vast": with_header(start + f"({2**40}, {2**40})}}"),
    }.items():
        Path(f"{name}.npy").write_bytes(content)


def check() -> None:
    # Importing it takes a while, and writing needs none of it.
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
    from vtkmodules.vtkIOXML import vtkXMLImageDataReader

    for name, array in {
        "u": U,
        "view": U,
        "matrix": MATRIX,
        "particles": PARTICLES,
        "empty": np.zeros(0, "u1"),
    }.items():
        assert_array_equal(np.load(f"{name}.npy"), array, strict=True)

    for step in 0, 1:
        reader = vtkXMLImageDataReader()
        reader.SetFileName(f"step_{step}.vti")
        reader.Update()
        image, times = reader.GetOutput(), vtkStreamingDemandDrivenPipeline.TIME_STEPS()
        assert reader.GetOutputInformation(0).Get(times) == (0.1 * step,)
        assert image.GetDimensions() == U.shape
        assert (image.GetOrigin(), image.GetSpacing()) == ((1, 2, 3), (0.5, 0.25, 1e-9))
        u, flow = (image.GetPointData().GetArray(it) for it in ('<u> & "é"', "flow"))
        for cell in np.ndindex(U.shape):
            point = image.ComputePointId(cell)
            assert vtk_to_numpy(u)[point] == U[cell]
            assert flow.GetTuple(point) == (U[cell], 1, 2)


{"write": write, "check": check}[sys.argv[1]]()
