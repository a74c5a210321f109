name: gateway
runtime: nodejs
description: A CRD and a custom resource
