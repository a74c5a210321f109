apiVersion: v2
name: policy
description: An admission webhook with a self-signed certificate
version: 1.0.0
