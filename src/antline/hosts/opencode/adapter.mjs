// antline's plugin in OpenCode's server. It translates between OpenCode's hooks and a Session.
//
// OpenCode sets a plugin up once for each folder. Hooks are that folder's, and are awaited. Events
// are every folder's, and come a moment late. Text is kept only if it goes through a session's
// inbox, which is on disk and is emptied just before each request.

import { resolve } from 'node:path'
import { Link, ignore, launch } from '../../door/link.mjs'
import { Session, joined } from '../../door/session.mjs'
import { RPC } from './terminal.mjs'

const ATTEND_MS = 60_000 // Well under the time after which a request is given up.
const RETURN_MS = 10_000 // For a terminal to ask again, once it has been answered.

/** What we put into a stored message or its tool results: receipts, and the cursor of field text. */
const marks = ({ metadata, content }) =>
  [metadata, ...(Array.isArray(content) ? content.map(({ state }) => state?.metadata) : [])].map((each) => each?.antline ?? {})

const totals = ({ input = 0, output = 0, reasoning = 0, cache } = {}) => ({
  input: input + (cache?.read ?? 0) + (cache?.write ?? 0),
  output: output + reasoning,
})

export const plugin = (config) => ({ id: 'antline', setup: (ctx) => setup(ctx, config) })

async function setup(ctx, config) {
  const states = new Map() // Promises, by session id.
  const unheard = [] // Warnings from before a terminal came.
  const unloading = new AbortController() // OpenCode loads a plugin anew when its files change.
  let tools = []
  const link = new Link('opencode', { ...config, onHello, onWarning: (text) => unheard.push(text) })

  function onHello(hello) {
    const changed = hello.tools.length !== tools.length
    tools = hello.tools
    if (changed) ctx.tool.reload().catch(ignore)
  }

  function track(id) {
    if (!states.has(id)) states.set(id, open(id)).get(id).catch(() => states.delete(id))
    return states.get(id)
  }

  async function open(id) {
    const [info, messages] = await Promise.all([ctx.session.get({ sessionID: id }), ctx.session.context({ sessionID: id })])
    const parent = info.parentID && !info.fork ? await track(info.parentID) : undefined
    const state = {
      id,
      root: parent?.root ?? id,
      cwd: parent?.cwd ?? ctx.location.directory,
      tokens: totals(info.tokens),
      undone: Boolean(info.revert),
      field: true,
      stepping: Promise.resolve(),
      terminals: new Set(), // For each that shows it, a function that answers its `attend`.
      notices: [],
      calls: new Set(), // Tool calls that run, or whose mail is not yet on disk.
      prompts: new Set(),
    }
    function onNotice(text) {
      state.notices.push(text)
      state.terminals.forEach((answer) => answer())
    }
    state.session = new Session(link, id, { onWake: () => wake(state), onNotice, history: messages.flatMap(marks) })
    await report(state, {
      root: state.root,
      parent: parent && parent.id !== state.root ? parent.id : undefined,
      cwd: state.cwd,
      agent: parent ? undefined : launch.agent,
      label: parent && info.agent,
    })
    return state
  }

  function report({ session, attended, undone }, facts) {
    const cause = !attended ? 'no terminal shows this session' : undone ? 'its last turn is undone' : undefined
    return session.open({ ...facts, cannot_wake: cause })
  }

  // The server outlives terminals and subagents, and never ends a session itself.
  function closeIfUnused(state) {
    if (state.inTurn || state.attended || link.sessions.get(state.id) !== state.session) return
    states.delete(state.id)
    return state.session.close()
  }

  /** Puts a step's text into the inbox, and says whether there was any. */
  function step(state, kind) {
    state.inTurn = true
    // One at a time: a step takes back the mail that the one before has not yet stored.
    return (state.stepping = state.stepping.then(() => fetchText(state, kind)))
  }

  async function fetchText(state, { newTurn = false, woken = false, withField = state.field } = {}) {
    if (newTurn) state.lastWords = ''
    const added = joined(await state.session.step({ newTurn, woken, field: withField }))
    if (!added) return false
    const message = { sessionID: state.id, text: added.text, description: added.mail, metadata: { antline: added.marks } }
    const saved = await ctx.session.synthetic({ ...message, delivery: 'steer', resume: woken }).catch(ignore)
    if (saved) state.session.shown(added.marks)
    return Boolean(saved)
  }

  async function wake(state) {
    if (!(await step(state, { newTurn: true, woken: true }))) await end(state)
  }

  async function end(state, ending) {
    if (!state.inTurn) return // It was a compaction.
    const stopped = state.refused && { end: 'interrupted' }
    state.inTurn = state.refused = state.awaitsTerminal = false
    state.calls.clear()
    state.prompts.clear()
    await state.session.idle(stopped || ending)
    await closeIfUnused(state)
  }

  /** Answers a terminal that `arrives` once the node knows of it, and any other when there are notices. */
  async function attend({ sessionID, arrives }, { signal }) {
    const state = await track(sessionID)
    unloading.signal.throwIfAborted()
    const { promise, resolve: answer } = Promise.withResolvers()
    const timer = setTimeout(answer, signal.aborted || arrives || unheard.length || state.notices.length ? 0 : ATTEND_MS)
    signal.addEventListener('abort', answer)
    state.terminals.add(answer)
    if (arrives || !state.attended) {
      state.attended = true
      if (state.awaitsTerminal) state.session.personSpoke()
      state.awaitsTerminal = false
      await report(state, { created: Date.now() / 1000 }) // Mail follows the person.
    }
    await promise
    clearTimeout(timer)
    state.terminals.delete(answer)
    clearTimeout(state.leaving)
    state.leaving = setTimeout(leave, signal.aborted ? 0 : RETURN_MS, state).unref()
    return { notices: signal.aborted ? [] : [...unheard.splice(0), ...state.notices.splice(0)] }
  }

  function leave(state) {
    if (state.terminals.size || link.sessions.get(state.id) !== state.session) return
    state.attended = false
    return closeIfUnused(state) ?? report(state)
  }

  await ctx.tool.transform((editor) => {
    for (const { name, description, parameters } of tools) {
      async function execute(args, { sessionID, signal }) {
        const { session } = await track(sessionID)
        const { text, marks } = await session.toolOrThrow(name, args, signal)
        return { content: text, metadata: { antline: marks } }
      }
      // Not for the model's own scripts, which could drop the mail in a result.
      editor.add({ name, description, input: parameters, execute, options: { codemode: false } })
    }
  })

  await ctx.session.hook('prompt', async ({ sessionID }) => {
    const state = await track(sessionID)
    // An agent's own `opencode run` comes here too. A person's prompt has a terminal, or soon will.
    if (state.attended) state.session.personSpoke()
    else state.awaitsTerminal = true
    if (!state.inTurn) await step(state, { newTurn: true })
  })

  /** A session pays only for the tools that it can use, and for their part of the prompt. */
  function describe(state, request) {
    for (const { name, group } of tools) if (group === 'mesh' && !state.session.prompts.mesh) delete request.tools[name]
    state.field = 'stigmergy_read' in request.tools
    const text = state.session.standingPrompt((tool) => tool in request.tools)
    if (text) request.system.push({ type: 'text', text })
  }

  await ctx.session.hook('context', async (request) => {
    const state = await track(request.sessionID)
    state.refused = false
    // OpenCode began this turn itself, as when a background command ends. Mail joins a request late.
    if (!state.inTurn) await step(state, { newTurn: true, withField: false })
    describe(state, request)
  })
  await ctx.session.hook('compaction', async (request) => describe(await track(request.sessionID), request))

  await ctx.tool.hook('execute.before', async ({ sessionID, id }) => void (await track(sessionID)).calls.add(id))
  await ctx.tool.hook('execute.after', async ({ sessionID, id, result }) => {
    const state = await track(sessionID)
    if (!result?.metadata?.antline?.receipts.length) state.calls.delete(id)
    if (!state.calls.size && !state.prompts.size && !state.refused) await step(state)
  })

  await ctx.permission.hook('evaluate', async (check) => {
    if (check.action !== 'edit') return
    const { session } = await track(check.sessionID)
    const message = await session.editRefusal(check.resources.map((path) => resolve(ctx.location.directory, path)))
    if (message) Object.assign(check, { effect: 'deny', message })
  })

  // Commands get the terminal's environment, and not the server's, which the link has marked.
  await ctx.shell.hook('create.before', ({ env }) => {
    env.ANTLINE_INSIDE ??= process.env.ANTLINE_INSIDE
    delete env.ANTLINE_AGENT
  })

  function prompted({ prompts, session }, id) {
    prompts.add(id)
    session.open({ blocked: true })
  }

  function answered(state, id, refused) {
    state.refused ||= refused
    if (state.prompts.delete(id) && !state.prompts.size) state.session.open({ blocked: false })
  }

  const undo = (undone) => (state) => report(Object.assign(state, { undone }))

  const onEvent = {
    'session.execution.succeeded': (state) => end(state, { end: 'completed', text: state.lastWords }),
    'session.execution.failed': (state, { error }) => end(state, { end: 'error', text: error.message }),
    'session.execution.interrupted': (state, { reason }) => end(state, reason === 'user' ? { end: 'interrupted' } : undefined),
    'session.text.ended': (state, { text }) => (state.lastWords = text),
    'session.tool.success'(state, { id, metadata }) {
      state.session.shown(metadata?.antline ?? {})
      state.calls.delete(id)
    },
    'session.tool.failed': (state, { id }) => state.calls.delete(id),
    'session.compaction.ended': (state) => (state.session.fresh = true),
    'session.usage.updated'(state, { tokens }) {
      const [before, now] = [state.tokens, (state.tokens = totals(tokens))]
      const used = { input: Math.max(0, now.input - before.input), output: Math.max(0, now.output - before.output) }
      if (used.input || used.output) state.session.used(used)
    },
    'session.revert.staged': undo(true),
    'session.revert.cleared': undo(false),
    'session.revert.committed': undo(false),
    'session.deleted': (state) => closeIfUnused(Object.assign(state, { attended: false, inTurn: false })),
    'permission.asked': (state, { id }) => prompted(state, id),
    'permission.replied': (state, { requestID, reply }) => answered(state, requestID, reply === 'reject'),
    'form.created': (state, { form }) => prompted(state, form.id),
    'form.replied': (state, { id }) => answered(state, id, false),
    'form.cancelled': (state, { id }) => answered(state, id, true),
  }

  async function listen() {
    for await (const { type, data } of ctx.event.subscribe({ signal: unloading.signal })) {
      const state = type in onEvent && (await states.get((data.form ?? data).sessionID)?.catch(ignore))
      if (state) onEvent[type](state, data)
    }
  }
  listen().catch(ignore)

  await link.start()
  await ctx.rpc.register(RPC, { attend })
  return async () => {
    unloading.abort()
    // So that the terminals turn to the next copy at once.
    states.forEach((state) => state.then(({ terminals }) => terminals.forEach((answer) => answer()), ignore))
    await Promise.all([...link.sessions.values()].map((session) => session.close()))
    link.close()
  }
}
