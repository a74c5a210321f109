name: webhook-chart
runtime: nodejs
description: A Helm chart that generates a new certificate authority in every render
