# Checks a stack for drift every hour, and writes the report to the run's summary. The run fails on drift (exit code 1),
# and if an object could not be checked (exit code 2). Copy this file to .github/workflows/ in a project that pins
# Evenkeel in .evenkeel/, as `evenkeel install` from a release archive does. The kubeconfig needs only read permission.
name: Drift

on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      STACK: production
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      # Without a command, this action only installs the Pulumi CLI.
      - uses: pulumi/actions@v7

      - name: Install the pinned Evenkeel
        run: .evenkeel/pulumi-resource-kubernetes --download >> "$GITHUB_PATH"

      - name: Write the kubeconfig
        env:
          KUBECONFIG_CONTENT: ${{ secrets.READ_ONLY_KUBECONFIG }}
        run: |
          umask 077
          printf '%s\n' "$KUBECONFIG_CONTENT" > "$RUNNER_TEMP/kubeconfig"

      - name: Check for drift
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: evenkeel drift --strict --format markdown --stack "$STACK" >> "$GITHUB_STEP_SUMMARY"
