import loglevel from 'loglevel';
import type { Clock } from './clock.ts';
import { escapeControlCharacters, redactTokens } from './text.ts';

/** Scalars only, so that no request, response or error object can carry a token into the log. */
export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;
type LogLevel = 'debug' | 'info' | 'warn' | 'error';
type LogFormat = 'text' | 'json';
export type Logger = Readonly<Record<LogLevel, (message: string, fields?: LogFields) => void>>;

interface LogSettings {
  readonly level: LogLevel | 'silent';
  readonly format: LogFormat;
  readonly clock: Pick<Clock, 'now'>;
  /** Receives one line at a time, without its newline. */
  readonly write: (line: string) => void;
}

const redactFields = (fields: LogFields): LogFields =>
  Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [
      key,
      typeof value === 'string' ? redactTokens(value) : value,
    ]),
  );

function formatTextLine(time: string, level: string, message: string, fields: LogFields): string {
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ` ${key}=${/^[\w./:@+-]+$/.test(String(value)) ? value : JSON.stringify(value)}`);
  return `${time} ${level.toUpperCase().padEnd(5)} ${message}${pairs.join('')}`;
}

export function createLogger({ level, format, clock, write }: LogSettings): Logger {
  const logger = loglevel.getLogger(Symbol('manager-controller'));
  logger.methodFactory =
    (method) =>
    (text: string, rawFields: LogFields = {}) => {
      const [message, fields] = [redactTokens(text), redactFields(rawFields)];
      const time = new Date(clock.now()).toISOString();
      const line =
        format === 'json'
          ? JSON.stringify({ time, level: method, msg: message, ...fields })
          : formatTextLine(time, method, message, fields);
      write(escapeControlCharacters(line));
    };
  logger.setLevel(level, false);
  return logger;
}
