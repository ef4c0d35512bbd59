// What antline does for the page of DSH's `web` profile.

import { randomUUID } from 'node:crypto'
import { registerHooks } from 'node:module'

const CONTROLLER = '@deepseek-ai/dsh-api-workspace-controller'
const PICKER = '@deepseek-ai/dsh-host-directory-picker'

/**
 * Loads the row without which the page says only "Failed to load plugins", if DSH could not.
 *
 * DSH's PyPI wheel has a package of that row's only below another one, where Node does not look.
 */
export async function repairPage(loader, warn) {
  const row = [...loader.entries()].find((entry) => entry.options.name === CONTROLLER)
  await row?.refresh() // This joins DSH's own try, and does nothing to a row that is loaded or disabled.
  if (!row || row.fiber || row.disabled) return
  const hooks = registerHooks({
    resolve(specifier, context, next) {
      if (specifier !== PICKER) return next(specifier, context)
      return next(PICKER, { ...context, parentURL: next(`${PICKER}-browse`, context).url })
    },
  })
  try {
    await loader.import(CONTROLLER)
    await row.refresh()
  } catch ({ message }) {
    warn(`DSH's page cannot work, as this DSH cannot load its row ${row.options.id}: ${message}. Install "antline[dsh]" again.`)
  } finally {
    hooks.deregister()
  }
}

/** Shows text in a conversation as the result of a command, which DSH keeps from the model. */
export async function showOnPage(agent, text) {
  await agent.whenIdle() // The page folds away what happens inside a turn.
  const commandId = randomUUID()
  agent.session.append('command/run', { commandId, name: 'antline', source: { kind: 'antline' } })
  // The page clips a line to its width, and lets only text with a line break be opened.
  agent.session.append('command/done', { commandId, kind: 'error', text: `${text}\n` })
}
