@echo off
rem Starts the pinned release of Evenkeel, after downloading and verifying it once. `evenkeel install` generates this file.
rem With --download, it instead prints the directory that contains the `evenkeel` command.
setlocal DisableDelayedExpansion
set "pin_staging="

@PIN@

rem Windows on Arm runs the x64 build.
set "pin_sha256=%pin_sha256_windows_amd64%"
if not defined pin_sha256 goto unsupported_platform
set "pin_cache=%LOCALAPPDATA%\evenkeel"
if defined EVENKEEL_CACHE_DIR set "pin_cache=%EVENKEEL_CACHE_DIR%"
set "pin_executable=%pin_cache%\%pin_sha256%\pulumi-resource-kubernetes.exe"
if exist "%pin_executable%" goto start_release

set "pin_archive=pulumi-resource-kubernetes-v%pin_version%-windows-amd64.tar.gz"
if defined EVENKEEL_DOWNLOAD_URL set "pin_url=%EVENKEEL_DOWNLOAD_URL%"
if not defined pin_url goto download_failed
rem Concurrent processes get the same RANDOM, but only one of them can create each directory.
set "pin_prefix=%pin_cache%\download.%RANDOM%"
for /l %%i in (1,1,32) do if not defined pin_staging mkdir "%pin_prefix%.%%i" 2>nul && set "pin_staging=%pin_prefix%.%%i"
if not defined pin_staging goto cache_failed

rem Git and MSYS put incompatible programs with the same names on PATH.
set "pin_system=%SystemRoot%\System32"
set "pin_file=%pin_staging%\%pin_archive%"
>&2 echo Downloading Evenkeel %pin_version%
if exist "%pin_url%\%pin_archive%" (
  copy /b "%pin_url%\%pin_archive%" "%pin_file%" >nul
) else (
  "%pin_system%\curl.exe" --fail --silent --show-error --location --globoff --retry 3 --connect-timeout 30 --speed-time 60 --speed-limit 1 --output "%pin_file%" --url "%pin_url%/%pin_archive%"
)
if errorlevel 1 goto download_failed
"%pin_system%\certutil.exe" -hashfile "%pin_file%" SHA256 | "%pin_system%\findstr.exe" /i /x /c:"%pin_sha256%" >nul
if errorlevel 1 goto checksum_failed
mkdir "%pin_staging%\files"
"%pin_system%\tar.exe" -xzf "%pin_file%" -C "%pin_staging%\files"
if errorlevel 1 goto cache_failed
rem If a concurrent process has finished first, this moves a duplicate into its directory, which is then removed.
move "%pin_staging%\files" "%pin_cache%\%pin_sha256%" >nul 2>nul
rmdir /s /q "%pin_staging%" "%pin_cache%\%pin_sha256%\files" 2>nul
if not exist "%pin_executable%" goto cache_failed

:start_release
if "%~1"=="--download" goto print_directory
"%pin_executable%" %*
exit /b %errorlevel%

:print_directory
for %%i in ("%pin_cache%\%pin_sha256%\bin") do echo %%~i
exit /b 0

:unsupported_platform
>&2 echo error: this project pins no archive of Evenkeel %pin_version% for windows-amd64. [UnsupportedVersion]
>&2 echo     Run `evenkeel install` with a release that has one, or use the npm package.
exit /b 2

:cache_failed
>&2 echo error: Evenkeel %pin_version% could not be extracted to "%pin_cache%\%pin_sha256%". [FileSystemError]
>&2 echo     Remove that directory, or set EVENKEEL_CACHE_DIR to a writable directory.
goto remove_staging

:checksum_failed
>&2 echo error: %pin_archive% does not have the pinned SHA-256 %pin_sha256%. [DownloadFailed]
goto print_download_hint

:download_failed
>&2 echo error: %pin_archive% could not be downloaded. [DownloadFailed]

:print_download_hint
>&2 echo     Set EVENKEEL_DOWNLOAD_URL to a URL or directory that contains the release's %pin_archive%.

:remove_staging
if defined pin_staging rmdir /s /q "%pin_staging%" 2>nul
exit /b 2
