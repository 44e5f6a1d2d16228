export interface ExitHooks {
  /** The event loop has emptied. Work that this starts keeps the process alive, and then it is called again. */
  beforeExit(): void;
  /** The process is exiting; only synchronous work happens. */
  exit(): void;
}

const registered = new Set<ExitHooks>();
const beforeExit = (): void => {
  for (const hooks of registered) hooks.beforeExit();
};
const exit = (): void => {
  for (const hooks of registered) hooks.exit();
};

/** One pair of listeners serves every open pipeline. Gives the function that unregisters. */
export function atProcessEnd(hooks: ExitHooks): () => void {
  if (registered.size === 0) process.on('beforeExit', beforeExit).on('exit', exit);
  registered.add(hooks);
  return () => {
    registered.delete(hooks);
    if (registered.size === 0) process.off('beforeExit', beforeExit).off('exit', exit);
  };
}
