name: release
runtime: nodejs
description: A local chart as a Helm release
