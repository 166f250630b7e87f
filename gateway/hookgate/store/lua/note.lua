-- SET, as a script so that it works when memory is full: that is when an alert is most wanted.
-- Arguments: SET's own. Returns: 1 if it was set.

return call('SET', unpack(args)) and 1 or 0
