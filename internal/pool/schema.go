package pool

// RecycleSchema replaces the connections whose State has that schema, the borrowed ones as they come back.
func (p *Pool[T]) RecycleSchema(schema uint32, why Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.list() {
		if uint32(c.mode.Load()>>schemaShift) == schema {
			p.condemn(c, why)
		}
	}
	p.settle(p.now())
}
