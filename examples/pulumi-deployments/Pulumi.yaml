# Configures Pulumi Deployments for another stack, whose project pins Evenkeel in .evenkeel/. The default executor image
# downloads the pinned release. Without access to the download URL, set executorContext.executorImage to an image that
# is built from Evenkeel's Dockerfile.
name: deployment-settings
runtime: yaml
config:
  organization:
    type: string
  repositoryUrl:
    type: string
resources:
  production:
    type: pulumiservice:DeploymentSettings
    properties:
      organization: ${organization}
      project: shop
      stack: production
      sourceContext:
        git:
          repoUrl: ${repositoryUrl}
          branch: refs/heads/main
      operationContext:
        preRunCommands:
          # Fails the deployment early if the branch has no pin, or the download does not match it.
          - .evenkeel/pulumi-resource-kubernetes --download
