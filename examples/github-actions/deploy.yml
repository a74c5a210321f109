# Deploys a stack on every push to main. Copy this file to .github/workflows/ in a project that pins Evenkeel in
# .evenkeel/, as `evenkeel install` from a release archive does. Add the setup step of the program's language if the
# runner's default version does not suit it.
name: Deploy

on:
  push:
    branches: [main]

permissions:
  contents: read

concurrency: deploy-production

jobs:
  deploy:
    runs-on: ubuntu-latest
    timeout-minutes: 60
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

      - name: Deploy
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: |
          evenkeel doctor
          pulumi up --yes --stack "$STACK"
