"""Reading all of an app's output, from all of its nodes.

The master lists the attempts. Each stream of an attempt is a `Source`, which knows how far it has been read. A
`NodeReader` asks one node for news of all its sources at once. Since every read names its offsets, nothing is lost or
repeated when a head, the broker or an agent restarts: the read is simply sent again.
"""
