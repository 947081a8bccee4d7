# Builds and tests on each system, and makes the release files. A tag such as v1.2.3 puts them in a draft release.
name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: linux-tests, runner: ubuntu-24.04, script: .ci/run}
          - {name: linux-x86_64, runner: ubuntu-24.04, script: tools/ports/install, release: true}
          - {name: linux-aarch64, runner: ubuntu-24.04-arm, script: tools/ports/install, release: true}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    container:
      image: debian:12
      # The tests make namespaces and mounts, and need orphans to be reaped.
      options: --privileged --init
    steps:
      # The release must link libraries whose source Debian still serves.
      - run: apt-get update && apt-get upgrade -y && apt-get install -y ca-certificates git python3
      - uses: actions/checkout@v5
      - name: Trust the checkout, and have the kernel write core files
        run: |
          git config --global --add safe.directory '*'
          echo core > /proc/sys/kernel/core_pattern
      - run: ${{ matrix.script }}
      - if: matrix.release && github.ref_type == 'tag'
        run: packaging/lgpl_sources "build-static/release/lgpl-sources-linux-$(uname -m).tar"
      - if: matrix.release
        uses: actions/upload-artifact@v5
        with: {name: "release-${{ matrix.name }}", path: build-static/release, if-no-files-found: error}

  # macOS and Windows build with the same versions of the C++ libraries as Linux.
  headers:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - uses: actions/checkout@v5
      - run: |
          tools/debian_packages.sh build
          mkdir headers
          cp -rL /usr/include/{CLI,fmt,protozero,rapidjson,spdlog,tl,tsl,utf8cpp} headers
          packaging/notices headers > headers/NOTICES
      - uses: actions/upload-artifact@v5
        with: {name: headers, path: headers}

  desktop:
    name: ${{ matrix.name }}
    needs: headers
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: macos-arm64, runner: macos-15, as_root: sudo}
          - {name: macos-x86_64, runner: macos-15-intel, as_root: sudo}
          - {name: windows-amd64, runner: windows-2022}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      MACOSX_DEPLOYMENT_TARGET: "13.0"
      CMAKE_BUILD_PARALLEL_LEVEL: 3
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v6
        with: {name: headers, path: build-headers}
      - id: older
        uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - id: newer
        uses: actions/setup-python@v6
        with: {python-version: "3.14"}
      - name: Get zlib, and link the C++ runtime statically
        if: runner.os == 'Windows'
        run: |
          vcpkg install zlib:x64-windows-static
          zlib=$(cygpath -m "$VCPKG_INSTALLATION_ROOT")/installed/x64-windows-static
          # zlib 1.3.2 renamed zlib.lib to zs.lib, which CMake 3.31 does not look for.
          library=$(find "$zlib/lib" -name zs.lib -o -name zlib.lib)
          test -f "$library"
          options="-DZLIB_INCLUDE_DIR=$zlib/include -DZLIB_LIBRARY=$library -DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreaded"
          echo "CMAKE_ARGS=$options" >> "$GITHUB_ENV"
      - name: Build the wheel and the archive
        run: |
          headers=$(python -c 'import pathlib; print(pathlib.Path("build-headers").resolve().as_posix())')
          python -m pip wheel . -v -w release -C build-dir=build -C cmake.define.PYSTACK_DEBIAN_HEADERS=ON \
            -C "cmake.define.PYSTACK_HEADERS_COPY=$headers" -C "cmake.define.PYSTACK_NOTICES=$headers/NOTICES"
          cpack --config build/CPackConfig.cmake -C Release -B release
          rm -r release/_CPack_Packages
      - name: Install the wheel, and compare its stacks with those of each Python
        run: |
          python -m pip install --no-index --find-links release pystack-sample
          for python in '${{ steps.older.outputs.python-path }}' '${{ steps.newer.outputs.python-path }}'; do
            ${{ matrix.as_root }} "$python" tests/ports/install/main_job.py "$(command -v pystack-sample)"
          done
      - uses: actions/upload-artifact@v5
        with: {name: "release-${{ matrix.name }}", path: release, if-no-files-found: error}

  release:
    if: github.ref_type == 'tag'
    needs: [linux, desktop]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with: {pattern: release-*, merge-multiple: true}
      - name: Make a draft, if the tag names the version that was built
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          ls "pystack-sample-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
          files=(*)
          sha256sum "${files[@]}" > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes "${files[@]}" SHA256SUMS
