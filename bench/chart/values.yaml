components: 1
# Applies only to the first component, so that changing it edits one object.
replicaCount: 1
image: app:1
