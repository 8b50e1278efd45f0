#!/bin/sh
# Stands in for another system's C compiler and archiver in `cargo xtask systems`, which links nothing.
# It compiles nothing, and only makes the empty library that a build script for Windows looks for.
for argument; do
    case "$argument" in
        -out:*) : > "${argument#-out:}" ;;
    esac
done
