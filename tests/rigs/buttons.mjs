// A DSH plugin for tests: it presses, on request, what a person would press in the host's UI.
import { createServer } from 'node:http'
import { randomUUID } from 'node:crypto'

export const inject = ['agents']

export function apply(ctx, { port }) {
  const web = () => ctx.get('sessionController')
  const never = new AbortController().signal
  const times = []
  async function timed(...args) {
    const began = performance.now()
    return Promise.resolve(args.at(-1)()).finally(() => times.push(performance.now() - began))
  }
  const buttons = {
    time: ({ event }) => void ctx.on(event, timed, { prepend: true }), // All of that event's hooks.
    times: () => times.splice(0),
    connecting: () => Boolean(globalThis[Symbol.for('antline')]) && !ctx.get('tools').get('stigmergy_read'),
    create: (request) => web().create(request),
    prompt: ({ sessionId, text }) =>
      web().prompt({ sessionId, requestId: randomUUID(), mode: 'queue', content: [{ type: 'text', text }] }, never),
    preset: ({ sessionId, preset }) => ctx.get('agentPresets').select(ctx.agents.get(sessionId), preset),
    cancel: ({ sessionId, kind = 'user' }) => ctx.agents.get(sessionId).cancel({ kind, reason: 'A test.' }),
    compact: async ({ sessionId }) => Boolean(await ctx.get('compaction').compactNow(ctx.agents.get(sessionId), never)),
    hide: ({ sessionId, tools }) => void ctx.agents.get(sessionId).ctx.tools.restrict({ deny: tools }),
  }
  const server = createServer(async (request, response) => {
    try {
      const body = JSON.parse(Buffer.concat(await request.toArray()))
      response.end(JSON.stringify((await buttons[request.url.slice(1)](body)) ?? null))
    } catch (error) {
      response.writeHead(500).end(JSON.stringify(String(error.stack)))
    }
  })
  server.on('error', () => {}) // A nested host finds the port taken, and needs no buttons.
  server.listen(port, '127.0.0.1').unref()
}
