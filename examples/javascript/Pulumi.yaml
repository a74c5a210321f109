name: tour
description: A Deployment and its ConfigMap, in plain JavaScript
runtime:
  name: nodejs
  options:
    typescript: false
