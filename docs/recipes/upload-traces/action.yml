name: Upload backspool traces
description: Uploads the traces of failed tests, and reports on them in the job's summary.
inputs:
  folder:
    description: Where the traces are.
    default: traces
  name:
    description: The name of the artifact. Each job of a matrix needs its own.
    default: traces
  allow-credentials:
    description: Set to true to upload traces that hold a credential too.
    default: "false"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        TRACES: ${{ inputs.folder }}
        BACKSPOOL_ALLOW_CREDENTIALS: ${{ inputs.allow-credentials }}
      run: |
        mkdir -p "$RUNNER_TEMP/traces-to-upload"
        for trace in "$TRACES"/*.spool; do
          [ -e "$trace" ] || continue
          if backspool info --check-credentials "$trace" || [ "$BACKSPOOL_ALLOW_CREDENTIALS" = true ]; then
            backspool report --format markdown "$trace" >> "$GITHUB_STEP_SUMMARY" || echo "No report for $trace"
            mv "$trace" "$RUNNER_TEMP/traces-to-upload/"
          else
            echo "::warning::A trace was held back, since it holds a credential or cannot be read"
          fi
        done
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/traces-to-upload
        if-no-files-found: ignore
        compression-level: 0
