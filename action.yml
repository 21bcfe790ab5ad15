name: truegap
description: Gate a change on whether its eval results are really better, and write the job summary.
branding:
  icon: check-circle
  color: green

inputs:
  files:
    description: The results, one path to a line. Two files or folders, old then new, or one file with both.
    required: true
  old:
    description: The version to compare against, where one file holds several.
    default: ""
  new:
    description: The version that you might ship.
    default: ""
  gate:
    description: One rule to a line, such as within:2% or at-least:80%. By default the gate in [tool.truegap], or not-worse.
    default: ""
  options:
    description: More flags of truegap compare, such as --by topic. No shell reads them.
    default: ""
  working-directory:
    description: Where the files and pyproject.toml are looked for.
    default: "."

outputs:
  verdict:
    description: better, worse or not_proven.
    value: ${{ steps.gate.outputs.verdict }}
  passed:
    description: true if the gate passed, and otherwise false.
    value: ${{ steps.gate.outputs.passed }}
  summary:
    description: The path of the summary, in Markdown.
    value: ${{ steps.gate.outputs.summary }}
  report:
    description: The path of the report, in HTML.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    # The job's own Python stays as it was, so each step tells this one where its library is.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install truegap
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/truegap"
        "$RUNNER_TEMP/truegap/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - id: gate
      name: Run the gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs travel as variables, so no shell reads them. -I keeps the checkout off Python's path.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        TRUEGAP_FILES: ${{ inputs.files }}
        TRUEGAP_OLD: ${{ inputs.old }}
        TRUEGAP_NEW: ${{ inputs.new }}
        TRUEGAP_GATE: ${{ inputs.gate }}
        TRUEGAP_OPTIONS: ${{ inputs.options }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$RUNNER_TEMP/truegap/bin/python" -I -m truegap.cli.action
