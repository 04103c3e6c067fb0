# Sourced by the other scripts: finds, installs and selects the MPI libraries.
# shellcheck shell=bash

LIBRARIES=(openmpi mpich)
TARGET=${CARGO_TARGET_DIR:-target}

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# Prints the Debian packages that are missing.
missing_packages() {
    local program
    command -v cc >/dev/null || echo build-essential
    for program in gfortran clang cmake; do command -v $program >/dev/null || echo $program; done
    command -v mpirun.openmpi >/dev/null || echo openmpi-bin
    command -v mpirun.mpich >/dev/null || echo mpich
    command -v pkg-config >/dev/null || echo pkg-config
    pkg-config --exists ompi 2>/dev/null || echo libopenmpi-dev
    pkg-config --exists mpich 2>/dev/null || echo libmpich-dev
    [ -n "${LIBCLANG_PATH:-}" ] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null || echo libclang-dev
}

# Installs the packages named, or says how to.
install_packages() {
    [ $# -gt 0 ] || return 0
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    if command -v apt-get >/dev/null && "${as_root[@]}" true; then
        echo "Installing $*"
        "${as_root[@]}" apt-get update -qq &&
            "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null &&
            return 0
    fi
    echo "These Debian packages, or their equals, are missing: $*" >&2
    echo "As root, run: apt-get install $*" >&2
    echo "The scripts look for mpirun.openmpi and mpirun.mpich, and for ompi and mpich in pkg-config." >&2
    return 1
}

need_mpi() {
    # shellcheck disable=SC2046 # one word for each package
    install_packages $(missing_packages)
}

# What scripts/hosts and scripts/test-checkpoints use, beyond util-linux.
need_hosts() {
    local missing=()
    PATH=$PATH:/usr/sbin:/sbin command -v ip >/dev/null || missing+=(iproute2)
    command -v pgrep >/dev/null || missing+=(procps)
    install_packages "${missing[@]}"
}

# Points cargo at one library. Each has its own build folder, since rsmpi does not notice a change.
use_library() {
    case $1 in
    # On one node Open MPI chooses ob1 anyway, after 0.2 s of looking for a network.
    openmpi) export MPI_PKG_CONFIG=ompi MDMP_TEST_FOREIGN_LAUNCHER=mpirun.mpich OMPI_MCA_pml=ob1 ;;
    mpich) export MPI_PKG_CONFIG=mpich MDMP_TEST_FOREIGN_LAUNCHER=mpirun.openmpi ;;
    *) echo "The libraries are ${LIBRARIES[*]}, not $1." >&2 && return 2 ;;
    esac
    export MDMP_TEST_LAUNCHER=mpirun.$1 CARGO_TARGET_DIR=$TARGET/$1
}

# Starts a library's new build folder from another, of which only what uses rsmpi must be redone.
borrow_build() {
    [ -d "$1/debug" ] && [ ! -e "$CARGO_TARGET_DIR/debug" ] || return 0
    mkdir -p "$CARGO_TARGET_DIR"
    cp -a "$1/debug" "$CARGO_TARGET_DIR/debug"
    cargo clean --quiet -p mpi-sys -p mpi
}

# NumPy and VTK, which check the files that mdmp writes, and the linter of the script that calls them.
need_python() {
    local home
    home=$(realpath -m "$TARGET/python")
    export MDMP_TEST_PYTHON=$home/bin/python
    [ ! -e "$home/bin/ruff" ] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv "$home"
    # VTK's readers need none of its dependencies.
    "$home/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps numpy vtk ruff
}

# Builds the test double of the GPU drivers, and prints the folder that has it under their names.
build_double() {
    local from=mdmp/tests/conformance/device/double folder name
    folder=$(realpath -m "$TARGET/double")
    mkdir -p "$folder"
    cc -O2 -g -Wall -Wextra -Werror -shared -fPIC -pthread -Wl,-Bsymbolic -I. "$from/driver.c" "$from/kernels.c" -o "$folder/libcuda.so.1" || return
    for name in cuda nvrtc amdhip64 hiprtc; do ln -sf libcuda.so.1 "$folder/lib$name.so"; done
    echo "$folder"
}

# PoCL runs OpenCL on the CPU, and Oclgrind checks it. GCC's plug-in lets OpenACC keep arrays on the double.
need_devices() {
    local missing=()
    [ -e /etc/OpenCL/vendors/pocl.icd ] || missing+=(pocl-opencl-icd)
    compgen -G '/usr/lib/*/libOpenCL.so.1' >/dev/null || missing+=(ocl-icd-libopencl1)
    command -v oclgrind >/dev/null || missing+=(oclgrind)
    compgen -G '/usr/lib/*/libgomp-plugin-nvptx.so.1' >/dev/null || missing+=(libgomp-plugin-nvptx1)
    install_packages "${missing[@]}"
}
