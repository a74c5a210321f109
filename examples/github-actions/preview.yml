# Previews a stack for every pull request, and keeps the report in one comment. The run fails if the update would delete
# data (exit code 1), and if the preview fails (exit code 2). Copy this file to .github/workflows/ in a project that
# pins Evenkeel in .evenkeel/, as `evenkeel install` from a release archive does.
name: Preview

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  preview:
    # A preview runs the pull request's program with the cluster's credentials, which a fork does not get.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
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

      - name: Install the program's dependencies
        run: pulumi install

      - name: Write the kubeconfig
        env:
          KUBECONFIG_CONTENT: ${{ secrets.KUBECONFIG }}
        run: |
          umask 077
          printf '%s\n' "$KUBECONFIG_CONTENT" > "$RUNNER_TEMP/kubeconfig"

      - name: Preview
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: evenkeel preview --format markdown --fail-on data-loss --stack "$STACK" > "$RUNNER_TEMP/preview.md"

      # This also runs after a failure, so that the report of an earlier commit never stays in the comment.
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST_URL: ${{ github.event.pull_request.html_url }}
        run: |
          [ -s "$RUNNER_TEMP/preview.md" ] || echo "The preview did not run. See the log." > "$RUNNER_TEMP/preview.md"
          gh pr comment "$PULL_REQUEST_URL" --edit-last --create-if-none --body-file "$RUNNER_TEMP/preview.md"
