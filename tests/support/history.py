async def history_bytes(connection, run_id, skip_input=False):
    """Of the run's latest execution."""
    history = await connection.client.get_workflow_handle(run_id).fetch_history()
    return sum(event.ByteSize() for event in history.events[7 if skip_input else 0 :])
