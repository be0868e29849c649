"""What an operator can ask for, by a command, the API or the dashboard. A request only changes Redis.

The next pass acts on it.

nodes              `Requests`, which has a method for each request
node_changes       what each request makes of a node's record
shutdown_changes   the same for a shutdown and a force
launch_checks      what `nodeops check --launch` asks for
pauses             pause and resume
unseen_changes     keeps a button on an old page from undoing what has happened since
wording            the clauses of the replies
bounds             limits on a note and on a hold's length
"""
