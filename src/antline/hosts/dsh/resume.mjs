// Opens a session as `dsh web` starts, so that mail can wake the agent before anyone visits the page.

export const name = 'antline-resume'
export const inject = ['sessionController', 'workspaceRegistry']

export function apply(ctx, { session }) {
  const warn = (text) => process.stderr.write(`antline: ${text}\n`)

  async function open() {
    if (session) {
      const { error } = await ctx.sessionController.resolveAgent(session).catch((error) => ({ error }))
      if (!error) return
      warn(`DSH cannot resume ${session}, so this is a new conversation: ${error.message}`)
    }
    const workspace = await ctx.workspaceRegistry.create(process.cwd())
    await ctx.sessionController.create({ workspaceId: workspace.id })
  }

  // Not awaited: a session must have the tools of every plugin, and some load after this one.
  ctx.get('loader').await().then(open).catch(({ message }) => warn(`DSH opened no session: ${message}`))
}
