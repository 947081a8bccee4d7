# Packs the static program and the Python package, which packaging/release has put in the folder PYSTACK_RELEASE. It
# compiles nothing, since conda-forge has neither protozero nor libiberty.
package:
  name: pystack-sample
  version: ${{ env.get("PYSTACK_VERSION") }}

source:
  path: ${{ env.get("PYSTACK_RELEASE") }}
  use_gitignore: false

build:
  number: 0
  script:
    - cp -R bin share "$PREFIX"
    - cp -R pystack_sample "$SP_DIR"
  python:
    version_independent: true
  dynamic_linking:
    binary_relocation: false

requirements:
  host: [python 3.13.*]
  run: [python >=3.8]
  ignore_run_exports:
    from_package: [python]

tests:
  - package_contents:
      # A package for any version of Python keeps its programs there until it is installed.
      files: [python-scripts/pystack-sample, share/man/man1/pystack-sample.1]
  - script:
      - pystack-sample --version
      - pystack-sample -o out.collapsed -- python -c 'import time; (lambda:time.sleep(2))()'
      - grep -F '<lambda>' out.collapsed
      - python -c 'import pystack_sample; pystack_sample.dump()'

about:
  summary: An out-of-process sampler of Python stacks
  license: MIT AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND Zlib AND bzip2-1.0.6
  license_file:
    - share/doc/pystack-sample/LICENSE
    - share/doc/pystack-sample/NOTICES
