# Usage: dalli.rb HOST:PORT. Prints what Dalli returned, as JSON.
require 'dalli'
require 'json'

cache = Dalli::Client.new(ARGV[0], socket_timeout: 30)
seen = {}
cache.set('object', { 'a' => [1] })
cache.set('text', 'b', 0, raw: true)
cache.append('text', 'c')
cache.prepend('text', 'a')
seen[:values] = [cache.get('object'), cache.get('text', raw: true), cache.get('missing')]
seen[:add] = [cache.add('new', 1), cache.add('new', 2)].map { |result| !!result }

_, token = cache.get_cas('new')
seen[:cas] = [3, 4].map { |value| !!cache.set_cas('new', value, token) } << cache.get('new')
seen[:counter] = [cache.incr('n'), cache.incr('n', 1, 0, 10), cache.decr('n', 3)]
seen[:touch] = [!!cache.touch('new', 100), cache.gat('new', 100), !!cache.touch('missing', 100)]

keys = (1..500).map { |number| "key#{number}" }
cache.multi { keys.each_with_index { |key, index| cache.set(key, index) } }
seen[:many] = cache.get_multi(keys + ['missing']).values.sort
seen[:delete] = [!!cache.delete('new'), !!cache.delete('new')]
seen[:version] = cache.version.values
seen[:items] = cache.stats.values[0]['curr_items']
cache.flush
seen[:flushed] = cache.get_multi(keys)
puts JSON.generate(seen)
