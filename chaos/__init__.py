"""Kills, freezes and cuts off a busy queue, and then checks that nothing was lost."""
