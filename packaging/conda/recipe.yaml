# Packs the static program, from the unpacked tarball in PYSTACK_RELEASE. It compiles nothing, since conda-forge has
# neither protozero nor libiberty. packaging/release runs it.
package:
  name: pystack-sample
  version: ${{ env.get("PYSTACK_VERSION") }}

source:
  path: ${{ env.get("PYSTACK_RELEASE") }}
  use_gitignore: false

build:
  number: 0
  script: cp -R bin share "$PREFIX"
  dynamic_linking:
    binary_relocation: false

tests:
  - package_contents:
      bin: [pystack-sample]
      files: [share/man/man1/pystack-sample.1]
  - requirements:
      run: [python]
    script:
      - pystack-sample --version
      - pystack-sample -o out.collapsed -- python -c 'import time; (lambda:time.sleep(2))()'
      - grep -F '<lambda>' out.collapsed

about:
  summary: An out-of-process sampler of Python stacks
  license: MIT AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND Zlib AND bzip2-1.0.6
  license_file:
    - share/doc/pystack-sample/LICENSE
    - share/doc/pystack-sample/NOTICES
