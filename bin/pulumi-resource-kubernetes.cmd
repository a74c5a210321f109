@echo off
setlocal
if not defined EVENKEEL_NODE set "EVENKEEL_NODE=node"
if not exist "%EVENKEEL_NODE%" where /q "%EVENKEEL_NODE%" 2>nul || (
  >&2 echo error: Evenkeel needs Node 26 or later, but "%EVENKEEL_NODE%" was not found. Set EVENKEEL_NODE to its path, or use a release archive.
  exit /b 2
)
"%EVENKEEL_NODE%" "%~dp0pulumi-resource-kubernetes" %*
