#!/bin/sh
# Unpacks packages of Debian sid under DIR/root, and leaves the system's own packages alone.
# Usage: debian.sh DIR PACKAGE...   Of their dependencies, only Go's (golang*) are fetched.
set -eu
mkdir -p "$1"
cd "$1"
shift
mkdir -p lists/partial cache/archives/partial
touch status
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -1)
echo "deb ${mirror:?needs Debian, after apt-get update} sid main" >sid.list

sid() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sid.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$PWD/lists" \
        -o Dir::Cache="$PWD/cache" -o Dir::State::status="$PWD/status" "$@"
}

sid update
sid download "$@" $(sid install --simulate --no-install-recommends "$@" | awk '/^Inst golang/ {print $2}')
for package in *.deb; do
    dpkg --extract "$package" root
    rm "$package"
done
