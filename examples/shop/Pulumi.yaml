name: shop
runtime: nodejs
description: A Deployment with a ConfigMap and a LoadBalancer Service
