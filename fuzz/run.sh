#!/usr/bin/env bash
# Runs fuzz targets one after another, and stops at the first finding.
#
#   fuzz/run.sh [SECONDS [TARGET...]]
#
# It needs `cargo install --locked cargo-fuzz` and a C++ compiler. Stable Rust will do.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-300}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(cargo fuzz list)

# The dependencies start at the versions that the product has.
[ -e fuzz/Cargo.lock ] || cp Cargo.lock fuzz/
for target in "${targets[@]}"; do
    mkdir -p "fuzz/corpus/$target"
    # AddressSanitizer needs nightly Rust, and misreads the switches between stacks.
    cargo fuzz run --dev --sanitizer none "$target" "fuzz/corpus/$target" "fuzz/seeds/$target" -- \
        -max_total_time="$seconds" -max_len=4096 -timeout=60 -rss_limit_mb=4096
done
