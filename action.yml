name: pystack-sample
description: Profiles a Python job before and after a change, and fails if a function has become slower.
inputs:
  run:
    description: The shell command to profile. It runs in a checkout of each version, with that version's environment.
    required: true
  install:
    description: The shell command that prepares each checkout, in a new virtual environment.
    default: if [ -f pyproject.toml ] || [ -f setup.py ]; then pip install .; fi
  base:
    description: The commit to compare with. The default is the base of the pull request, or the commit before the push.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  runs:
    description: How often to record each version.
    default: "4"
  fail-over:
    description: The limit of `pystack-sample diff --fail-over`, in points or, with %, relative.
    default: "3"
  record-flags:
    description: Flags for `pystack-sample record`.
    default: --subprocesses
  diff-flags:
    description: Flags for `pystack-sample diff`.
    default: --hide-imports
  artifact:
    description: The name under which the profiles and the comparison are uploaded.
    default: profiles
runs:
  using: composite
  steps:
    - name: Install pystack-sample
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/install"'
      env:
        REPOSITORY: ${{ github.action_repository }}
    - name: Record both versions in turns, and compare them
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/compare"'
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_RUNS: ${{ inputs.runs }}
        INPUT_FAIL_OVER: ${{ inputs.fail-over }}
        INPUT_RECORD_FLAGS: ${{ inputs.record-flags }}
        INPUT_DIFF_FLAGS: ${{ inputs.diff-flags }}
    - uses: actions/upload-artifact@v5
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/pystack-sample-profiles
