/**
 * A command is a lightweight declaration and a lazily imported `run`, so that `--help` and each command load only the
 * modules they use. `run` accesses the process only through `Io`.
 */
import type { InheritedStreams } from '../clientset/credentials.ts';
import type { Clock } from '../util/clock.ts';
import type { Env } from '../util/url.ts';
import type { CompletionKind, Flags, FlagValues } from './flag.ts';

/** The names under which the program is installed. */
export const PROGRAM_NAME = 'manager-controller';
/** The executable that kubectl runs for `kubectl manager-controller`. */
export const PLUGIN_NAME = 'kubectl-manager_controller';
/** The executable that kubectl runs to complete the plugin's arguments. */
export const PLUGIN_COMPLETER_NAME = 'kubectl_complete-manager_controller';
/** The command name that runs the daemon. */
export const DAEMON_COMMAND_NAME = 'daemon';

export interface OutputStream {
  /** Writes `text` unescaped. Use output.ts for any text from a user, an object or Manager. */
  write(text: string): void;
  readonly isTerminal: boolean;
  readonly colour: boolean;
  /** Terminal width. Undefined if the stream is not a terminal. */
  readonly columns: number | undefined;
  readonly rows?: number;
  /** Whether tables are printed without their header row. */
  readonly omitsHeaders?: boolean;
}

export interface Io {
  readonly stdin: AsyncIterable<Uint8Array | string>;
  /** Receives the command's results. */
  readonly stdout: OutputStream;
  /** Receives diagnostics and progress. */
  readonly stderr: OutputStream;
  readonly env: Env;
  readonly clock: Clock;
  /** Aborts on SIGTERM, SIGINT or SIGABRT. */
  readonly signal: AbortSignal;
  /** Set if the process's own standard streams are those above, so that a credential plugin may inherit them. */
  readonly inheritedStreams?: InheritedStreams;
  /** Base name of the executable or symlink that was invoked. */
  readonly invokedAs?: string;
}

export interface FlagSource {
  /** Such as `--qps`, `SCYLLA_OPERATOR_QPS` or `config.yaml:3: qps`. */
  readonly source: string;
  /** With any URL credentials masked. */
  readonly text: string;
}

export interface CommandInvocation<F extends Flags> {
  /** Parsed and validated, with defaults filled in. */
  readonly flags: FlagValues<F>;
  /** Positional arguments after the command name. */
  readonly args: readonly string[];
  /** The source of each explicitly set flag. Flags left at their default are absent. */
  readonly flagSources: { readonly [K in keyof F]?: FlagSource };
  /** Warnings from resolving the settings. Already printed, unless the command sets `logsWarnings`. */
  readonly warnings: readonly string[];
}

/** Returns the exit code. A thrown error is printed as `Error: ...` and exits 1. */
export type RunFunction<F extends Flags> = (
  invocation: CommandInvocation<F>,
  io: Io,
) => Promise<number> | number;

/** Related flags and their cross-flag validation. */
export interface OptionGroup<F extends Flags = Flags> {
  readonly flags: F;
  /** Returns all validation errors. Called only if every flag in `flags` was parsed. */
  validate(flags: FlagValues<F>): string[];
}

export interface Command<F extends Flags = Flags> {
  readonly name: string;
  /** One-line description for help. */
  readonly summary: string;
  /** Pairs of a command line, without the program name, and its description. */
  readonly examples?: readonly (readonly [string, string])[];
  readonly flags: F;
  /** Each group's flags must be a subset of `flags`. */
  readonly optionGroups?: readonly OptionGroup[];
  /**
   * If absent, the command accepts no positional arguments. Otherwise at least one is required, unless `optional` is
   * true or `--filename` is set.
   */
  readonly positional?: {
    readonly name: string;
    readonly help: string;
    /** The arguments in the usage line, if they are not just `name`. */
    readonly usage?: string;
    readonly many?: boolean;
    readonly optional?: boolean;
    readonly completes?: CompletionKind;
    /** With `many`, `completes` applies only to the first argument. */
    readonly onlyFirstCompletes?: boolean;
  };
  /** Whether the command writes `Invocation.warnings` to its own logger. */
  readonly logsWarnings?: boolean;
  load(): Promise<{ run(invocation: CommandInvocation<F>, io: Io): Promise<number> | number }>;
}

/** Exits with `exitCode`, printing each of `problems` on its own `Error:` line. */
export class CommandError extends Error {
  readonly problems: readonly string[];
  readonly exitCode: number;

  constructor(problems: readonly string[], exitCode = 1) {
    super(problems.join('\n'));
    this.problems = problems;
    this.exitCode = exitCode;
  }
}
