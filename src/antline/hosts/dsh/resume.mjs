// Opens a session as `dsh web` starts, so that mail can wake the agent before anyone visits the page.

export const name = 'antline-resume'
export const inject = ['sessionController', 'workspaceRegistry']

export function apply(ctx, { session }) {
  const warn = (text) => process.stderr.write(`antline: ${text}\n`)

  async function open() {
    const workspaceId = (await ctx.workspaceRegistry.create(process.cwd())).id
    if (session) {
      try {
        return await ctx.sessionController.create({ workspaceId, sessionId: session })
      } catch ({ message }) {
        warn(`DSH cannot resume ${session}, so this is a new conversation: ${message}`)
      }
    }
    return ctx.sessionController.create({ workspaceId })
  }

  // Not awaited: a session must have the tools of every plugin, and some load after this one.
  ctx.get('loader').await().then(open).catch(({ message }) => warn(`DSH opened no session: ${message}`))
}
