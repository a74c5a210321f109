import { isAbsolute, relative } from "node:path";
import { styleText } from "node:util";

/** `checkFailed` means that the command completed with a negative result, and `error` that it could not complete. */
export const EXIT_CODE = { success: 0, checkFailed: 1, error: 2 } as const;

export interface CommandResult {
  exitCode: number;
  text: string;
  /** The output with `--json`. Its keys are a public interface. */
  json: object;
}

type Style = Parameters<typeof styleText>[0];

/** Returns `text` in `style` if `stream` is a terminal with colors, and unchanged otherwise. */
export function colorize(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

/** Overwrites the progress line with `text`, if stderr is a terminal. An empty string clears the line. */
export function showProgress(text: string): void {
  if (!process.stderr.isTTY) return;
  process.stderr.cursorTo(0);
  process.stderr.write(text.slice(0, (process.stderr.columns || 80) - 1));
  process.stderr.clearLine(1);
}

/** Returns `path` relative to the working directory, if it is inside that directory. */
export function formatRelativePath(path: string): string {
  const relativePath = relative(".", path);
  return relativePath.startsWith("..") || isAbsolute(relativePath) ? path : relativePath || ".";
}
